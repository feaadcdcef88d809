"""Query execution: extract, retrieve, verify, load records, merge and group."""
