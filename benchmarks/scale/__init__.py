"""The server at 1,000 to 100,000 images. Run `python -m benchmarks.scale --help`."""
