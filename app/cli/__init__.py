"""The `pictrace` command."""
