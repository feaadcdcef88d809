"""The catalog's Alembic revisions. Each file name starts with its zero-padded revision id."""
