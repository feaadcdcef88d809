"""Export of the catalog and of global descriptors."""
