"""Duplicate detection: finds the copies in a collection and maintains their groups."""
