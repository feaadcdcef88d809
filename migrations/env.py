"""The Alembic environment. It runs revisions in the transaction that `Catalog` has opened."""

from alembic import context

from indexer.catalog.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
