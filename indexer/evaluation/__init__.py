"""The evaluation protocols of the papers, run on a directory of images."""
