"""Random edits of the kinds that reposted images undergo."""
