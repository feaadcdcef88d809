"""Checks and repairs the stored data of each image: terms, descriptors, original and preview."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from descriptors.decoding import ImageError
from descriptors.extractor import DescriptorConfig
from indexer.catalog import (
    collections,
    directory_files,
    images,
    integrity,
    stored_descriptors,
    terms,
)
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.images import ImageRow
from indexer.catalog.integrity import ImageState
from indexer.catalog.validation import sanitize_text
from indexer.catalog.writer import open_writer
from indexer.errors import ConflictError, UnavailableError, to_client_error
from indexer.extraction.features import extract_features
from indexer.extraction.originals import OriginalReader
from indexer.extraction.previews import render_preview
from indexer.maintenance.checksums import compute_blob_hash, compute_file_hash
from indexer.maintenance.findings import Finding
from indexer.models import ExtractionRequest
from indexer.runtime.process_pool import ProcessLostError, ProcessPool
from indexer.storage.blob_store import BlobStore, get_original_name, get_preview_name

IMAGE_BATCH_SIZE = 128
FAULT_DETAILS = frozendict(
    terms_wrong="The filter terms do not match the image's labels or metadata.",
    descriptors_wrong="The descriptors are incomplete or damaged, so searches may miss the image.",
    preview_unsound="The preview is missing or damaged.",
    original_missing="The original is missing or unreadable. Upload the same file again.",
    original_damaged="The original does not match its SHA-256 hash. Upload the same file again.",
    file_missing="{path} cannot be read. Mount its drive, or scan the directory again.",
    file_changed="{path} has been modified since the last scan. Scan the directory again.",
    file_damaged=(
        "{path} has different content but the same size and modification time. "
        "Restore it from an intact copy."
    ),
)


@dataclass(frozen=True, slots=True)
class _CatalogResult:
    """An image with the faults in its catalog rows."""

    image: ImageRow
    collection_name: str
    fault_codes: list[str]


class ImageChecker:
    """Use it while blob collection is suspended."""

    def __init__(
        self, catalog: Catalog, blob_store: BlobStore, pool: ProcessPool, *, repair: bool
    ) -> None:
        self._catalog = catalog
        self._blob_store = blob_store
        self._pool = pool
        self._repair = repair
        self._original_reader = OriginalReader(catalog, blob_store)

    def check_images(self) -> Iterator[list[Finding]]:
        """Yield one list of findings for each image of the store."""
        last_id = 0
        while batch := self._check_catalog_batch(last_id):
            for result in self._pool.map_concurrently(self._check_files_and_repair, batch):
                if isinstance(result, Exception):
                    raise result
                yield result
            last_id = batch[-1].image.id

    def _check_catalog_batch(self, after_id: int) -> list[_CatalogResult]:
        with self._catalog.open_snapshot() as connection:
            all_collections = collections.list_collections(connection)
            states = integrity.list_image_states(
                connection, after_id=after_id, limit=IMAGE_BATCH_SIZE
            )
        collection_by_id = {collection.id: collection for collection in all_collections}
        return [_check_rows(state, collection_by_id[state.image.collection_id]) for state in states]

    def _check_files_and_repair(self, result: _CatalogResult) -> list[Finding]:
        image, collection_name = result.image, result.collection_name
        check_original = self._check_directory_file if image.in_place else self._check_original_blob
        original_fault = check_original(image)
        repairable_codes = list(result.fault_codes)
        if not self._is_preview_decodable(image):
            repairable_codes.append("preview_unsound")

        findings = []
        if original_fault:
            findings.append(Finding(*original_fault, collection_name, image.key))
        for code in repairable_codes:
            detail, is_repaired = FAULT_DETAILS[code], False
            if original_fault and code != "terms_wrong":
                detail += " Restore the original, then run the check again."
            elif self._repair:
                failure = self._try_repair(code, image, collection_name)
                is_repaired = failure is None
                if failure is not None:
                    detail += f" The repair failed: {failure}"
            findings.append(Finding(code, detail, collection_name, image.key, is_repaired))

        if findings:
            with self._catalog.read() as connection:
                if _reload_image(connection, image) is None:
                    return []
        return findings

    def _check_original_blob(self, image: ImageRow) -> tuple[str, str] | None:
        """Return the code and the detail of the fault, if there is one."""
        actual_hash = compute_blob_hash(self._blob_store, get_original_name(image.sha256))
        if actual_hash == image.sha256:
            return None
        code = "original_damaged" if actual_hash else "original_missing"
        return code, FAULT_DETAILS[code]

    def _check_directory_file(self, image: ImageRow) -> tuple[str, str] | None:
        """Return the code and the detail of the fault, if there is one."""
        with self._catalog.read() as connection:
            path = directory_files.find_image_path(connection, image.id)
            scanned_stats = integrity.list_scanned_stats(connection, image.id)
        code = "file_missing"
        if path is not None and path.is_file():
            with suppress(OSError):
                if compute_file_hash(path) == image.sha256:
                    return None
                stat = path.stat()
                has_same_stat = (stat.st_size, stat.st_mtime_ns) in scanned_stats
                code = "file_damaged" if has_same_stat else "file_changed"
        return code, FAULT_DETAILS[code].format(path=sanitize_text(str(path or "The file")))

    def _is_preview_decodable(self, image: ImageRow) -> bool:
        try:
            with self._blob_store.fetch_blob(get_preview_name(image.sha256)) as path:
                self._pool.run_function(render_preview, path, 1)
        except OSError, ImageError, ProcessLostError:
            return False
        return True

    def _try_repair(self, code: str, image: ImageRow, collection_name: str) -> str | None:
        """Return the reason if the repair fails for this image. An outage or a bug is raised."""
        try:
            match code:
                case "terms_wrong":
                    self._repair_terms(image, collection_name)
                case "descriptors_wrong":
                    self._repair_descriptors(image, collection_name)
                case "preview_unsound":
                    self._repair_preview(image)
        except Exception as error:
            client_error = to_client_error(error)
            if client_error is None or isinstance(client_error, UnavailableError):
                raise
            return str(client_error)
        return None

    def _repair_terms(self, image: ImageRow, collection_name: str) -> None:
        with open_writer(self._catalog, collection_name) as writer:
            if current_image := _reload_image(writer.connection, image):
                terms.replace_terms(writer.connection, [current_image])

    def _repair_descriptors(self, image: ImageRow, collection_name: str) -> None:
        configs = collections.read_collection(self._catalog, collection_name).configs
        request = ExtractionRequest(configs, include_preview=False)
        with self._original_reader.open_original(image) as path:
            extraction = self._pool.run_function(extract_features, path, request)
        with open_writer(self._catalog, collection_name) as writer:
            if writer.collection.configs != configs:
                detail = "The collection's settings changed during the check. Run it again."
                raise ConflictError("settings_changed", detail)
            if current_image := _reload_image(writer.connection, image):
                stored_descriptors.delete_descriptors(
                    writer.connection, writer.collection, [image.id]
                )
                writer.add_missing_features(current_image, extraction)

    def _repair_preview(self, image: ImageRow) -> None:
        with self._original_reader.open_original(image) as path:
            preview = self._pool.run_function(render_preview, path, 1)
        self._blob_store.put_blobs({get_preview_name(image.sha256): preview})


def _check_rows(state: ImageState, collection: Collection) -> _CatalogResult:
    fault_codes = []
    if state.terms != terms.compute_terms([state.image]):
        fault_codes.append("terms_wrong")
    # A config that is not in the signature is new in this release, and a job is extracting it.
    complete_ids = collection.signature.split()
    configs = [c for c in collection.settings.configs if c.descriptor_id in complete_ids]
    if not all(_has_all_descriptors(state, config) for config in configs):
        fault_codes.append("descriptors_wrong")
    return _CatalogResult(state.image, collection.name, fault_codes)


def _has_all_descriptors(state: ImageState, config: DescriptorConfig) -> bool:
    """Return whether each page has a valid descriptor, and the change log lists the image."""
    valid_pages = set()
    for descriptor in state.descriptors:
        if descriptor.descriptor_id == config.descriptor_id:
            with suppress(ValueError):
                config.deserialize_features(descriptor.data)
                valid_pages.add(descriptor.page)
    is_logged = config.descriptor_id in state.logged_descriptor_ids
    return is_logged and valid_pages == set(range(1, state.image.pages + 1))


def _reload_image(connection: Connection, image: ImageRow) -> ImageRow | None:
    """Return the current row, or None if the image was deleted or replaced during the check."""
    rows = images.get_image_rows(connection, [image.id])
    return next((row for row in rows if row.sha256 == image.sha256), None)
