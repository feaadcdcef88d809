"""Runs the extractors in a process pool."""
