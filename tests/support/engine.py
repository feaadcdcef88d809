"""Shorthands for filling and querying an engine."""

import io
import json

from indexer.search.options import SearchOptions
from indexer.storage.blob_store import parse_blob_hash
from tests.support.images import generate_jpeg


def add_image(engine, collection, seed, name="image.jpg", **fields):
    stream = io.BytesIO(generate_jpeg(seed))
    return engine.uploads.add_image(collection, stream, name, **fields).image


def submit_batch(engine, collection, files, manifest=(), exclude=()):
    """`files` holds (name, bytes) pairs. `manifest` is bytes, or rows to encode as JSON Lines."""
    with engine.batches.open_batch(collection, exclude) as batch:
        for name, content in files:
            batch.add_file(name, io.BytesIO(content))
        if manifest:
            if not isinstance(manifest, bytes):
                manifest = "\n".join(map(json.dumps, manifest)).encode()
            batch.read_manifest(io.BytesIO(manifest))
        return batch.submit_job()


def get_item_outcomes(engine, job):
    """Wait for the job, and return each file's (state, code)."""
    job = engine.jobs.wait_for_job(job.id)
    assert job.succeeded + job.skipped + job.failed == job.total
    items = engine.jobs.list_items(job.id, limit=1000).items
    return {item.file: (item.state, item.code) for item in items}


def get_images_by_key(engine, collection):
    return {image.key: image for image in engine.images.iterate_images(collection)}


def search_collection(engine, collection, query, **options):
    query = io.BytesIO(query) if isinstance(query, bytes) else query
    return engine.searcher.search_collection(collection, query, SearchOptions(**options))


def search_keys(engine, collection, query, **options):
    return [hit.image.key for hit in search_collection(engine, collection, query, **options).hits]


def list_blob_hashes(engine):
    """Collect garbage, and return the hashes of the remaining originals and previews."""
    engine.collect_garbage()
    names = list(engine.blob_store.list_blobs())
    return tuple(
        {parse_blob_hash(name) for name in names if name.startswith(prefix)}
        for prefix in ("originals/", "previews/")
    )
