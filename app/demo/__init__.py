"""The demo collection and its sample queries."""
