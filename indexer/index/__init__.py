"""In-memory indexes, kept up to date from the catalog's change log."""
