"""Turns files into catalog images. Uploads, batches and directory scans share `pipeline`."""
