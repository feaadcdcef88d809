"""Error rates and speed of the content comparison, on generated pairs of images."""
