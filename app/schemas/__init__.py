"""Wire models of HTTP responses and of `--json` output. Their names and fields are public."""
