"""What people and programs touch: the HTTP API, the page and the command line."""
