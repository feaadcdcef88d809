"""All SQL. The catalog is the source of truth for images, descriptors, labels and jobs."""
