"""The job worker, its leases and the handler protocol."""
