"""Finds the stored images that a row of a manifest without files refers to."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from unicodedata import normalize

from indexer.catalog import images
from indexer.catalog.database import Connection
from indexer.catalog.images import ImagePaths
from indexer.catalog.job_items import ItemRow
from indexer.catalog.validation import sanitize_text
from indexer.ingest.exclusions import split_path
from indexer.ingest.manifests.pairing import PathIndex


class ImageFinder:
    """For one job. It scans the collection's names at most once, when a row has no exact match."""

    def __init__(self) -> None:
        self._spellings: dict[str, list[str]] | None = None

    def find_image_ids(
        self, connection: Connection, collection_id: int, item: ItemRow
    ) -> list[int]:
        """Find by key; else by the suffix of a key or upload path; else also ignoring case."""
        path = sanitize_text(item.file).replace("\\", "/").removeprefix("./")
        if image := images.find_image_by_key(connection, collection_id, item.key or path):
            return [image.id]
        if item.key is not None or not split_path(path):
            return []
        name = path.rpartition("/")[2]

        def list_candidates(names: set[str]) -> list[ImagePaths]:
            return [
                image
                for name in names
                for image in images.list_images_by_name(connection, collection_id, name)
            ]

        candidates = list_candidates({name, normalize("NFC", name), normalize("NFD", name)})
        if image_ids := _match_path(candidates, path, str):
            return image_ids
        if self._spellings is None:
            self._spellings = defaultdict(list)
            for stored_name in images.iterate_names(connection, collection_id):
                self._spellings[_fold_name(stored_name)].append(stored_name)
        candidates = list_candidates(set(self._spellings.get(_fold_name(name), ())))
        return _match_path(candidates, path, str.casefold)


def _fold_name(name: str) -> str:
    return normalize("NFC", name.casefold())


def _match_path(
    candidates: Sequence[ImagePaths], path: str, fold_path: Callable[[str], str]
) -> list[int]:
    keys = PathIndex({image.id: image.key for image in candidates}, fold_path)
    upload_paths = PathIndex(
        {image.id: image.upload_path for image in candidates if image.upload_path}, fold_path
    )
    image_ids = {*keys.find_by_suffix(path), *upload_paths.find_by_suffix(path)}
    return list(image_ids) or upload_paths.find_suffixes_of(path)
