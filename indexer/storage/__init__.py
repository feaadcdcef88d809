"""The blob store for originals and previews, local or S3, and temporary files."""
