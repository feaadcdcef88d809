"""Maintenance that a command does before it exits, unless a server or a worker will."""

from app.cli.process_locks import is_process_running
from app.cli.progress import show_progress_bar
lazy from indexer.engine import Engine


def save_index_snapshots(engine: Engine, collection_name: str) -> None:
    """Save the indexes, so that the next command need not build them. A server saves its own."""
    if is_process_running("server", engine.settings.data):
        return
    with show_progress_bar("Saving the indexes"):
        collection = engine.collections.get_collection(collection_name)
        for config in collection.settings.configs:
            engine.indexes.get_index(collection, config)
        engine.indexes.run_compaction()


def delete_unreferenced_blobs(engine: Engine) -> None:
    """Collect garbage now, unless a running worker will."""
    if not is_process_running("worker", engine.settings.data):
        with show_progress_bar("Deleting unreferenced files"):
            engine.collect_garbage()
