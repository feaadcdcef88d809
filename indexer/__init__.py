"""Everything that holds state: the catalog, the files, the jobs and the indexes."""

# Installs numba's cache locators before any kernel is defined.
import descriptors  # noqa: F401
