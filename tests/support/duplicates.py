"""A shorthand for the duplicate operations of an engine."""

import io

from indexer.catalog.images import Selection
from tests.support.engine import search_collection
from tests.support.images import encode_image


class CollectionClient:
    """Duplicate operations on one collection, with images identified by key."""

    def __init__(self, engine, name):
        self.engine = engine
        self.name = name
        self.image_ids = {}

    def add_images(self, **images):
        """Each keyword is a key, and its value an RGB array or an encoded file."""
        for key, image in images.items():
            stream = io.BytesIO(image if isinstance(image, bytes) else encode_image(image))
            result = self.engine.uploads.add_image(self.name, stream, key, key=key)
            self.image_ids[key] = result.image.id

    def delete_image(self, key):
        self.engine.images.delete_images(self.name, Selection(key=key))

    def dismiss_images(self, *keys):
        self.engine.duplicates.dismiss_images(self.name, [self.image_ids[key] for key in keys])

    def run_job(self, against=None):
        job = self.engine.duplicates.submit_job(self.name, against)
        job = self.engine.jobs.wait_for_job(job.id)
        assert job.state == "done", job.detail
        return job

    def list_groups(self, against=None, level="same_content"):
        groups = self.engine.duplicates.iterate_groups(self.name, against, level)
        return sorted(sorted(entry.image.key for entry in group.images) for group in groups)

    def detect_groups(self, against=None):
        self.run_job(against)
        return self.list_groups(against)

    def get_relations(self, level="same_content"):
        """Return (relation, mirrored) by key for the only group, relative to its best image."""
        (group,) = self.engine.duplicates.iterate_groups(self.name, level=level)
        best, *others = (entry.image for entry in group.images)
        expected_ids = [(image.id, best.id) for image in others]
        assert [(pair.a, pair.b) for pair in group.pairs] == expected_ids
        return {
            image.key: (pair.relation, pair.mirrored)
            for image, pair in zip(others, group.pairs, strict=True)
        }

    def search_relation(self, key):
        """Return the relation of the only match of a stored image."""
        (hit,) = search_collection(self.engine, self.name, self.image_ids[key], mode="match").hits
        return hit.match.relation
