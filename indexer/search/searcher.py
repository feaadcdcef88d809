"""Runs a search: extract, retrieve and verify, load records, merge, group, compare content."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import ImageError
from descriptors.extractor import DescriptorConfig, IndexKind
from indexer.catalog import collections, images, stored_descriptors
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.catalog.images import Image, Selection
from indexer.extraction.features import extract_query_features
from indexer.extraction.originals import OriginalReader
from indexer.extraction.previews import QueryPreview, render_query_preview
from indexer.index.deserialization import deserialize_intact
from indexer.index.id_map import Scope
from indexer.index.manager import IndexManager
from indexer.index.vectors import compute_ls_distance
from indexer.matching.content.pages import PageSource
from indexer.matching.content.verdict import (
    MatchedPage,
    mark_identical,
    open_stored_page,
    verify_content,
)
from indexer.matching.matcher import MatchVerdict, match_pair
from indexer.matching.template_loader import TemplateLoader
from indexer.matching.templates import has_own_evidence, mask_templates
from indexer.models import CollectionSettings, ImageSource, PageRef
from indexer.runtime.process_pool import ProcessPool
from indexer.search.content_verification import HitVerifier
from indexer.search.grouping import group_hits, validate_group_by
from indexer.search.options import SearchOptions
from indexer.search.results import Comparison, Hit, SearchResult
from indexer.search.retrieval import Candidate, Retriever
from indexer.storage.uploads import Upload, UploadReceiver

RETRIEVAL_GROWTH_FACTOR = 4
FILTER_CACHE_SIZE = 16

type _OpenSource = Callable[[], AbstractContextManager[PageSource]]
type _VerifyHits = Callable[[Sequence[Hit]], list[Hit]]


@dataclass(frozen=True, slots=True)
class _Query:
    features: dict[DescriptorConfig, Any]
    sha256: str
    open_source: _OpenSource
    contains_template: bool = False


class Searcher:
    def __init__(
        self,
        catalog: Catalog,
        indexes: IndexManager,
        query_pool: ProcessPool,
        original_reader: OriginalReader,
        upload_receiver: UploadReceiver,
        template_loader: TemplateLoader,
    ) -> None:
        self._catalog = catalog
        self._indexes = indexes
        self._query_pool = query_pool
        self._original_reader = original_reader
        self._upload_receiver = upload_receiver
        self._template_loader = template_loader
        # The cache key includes the collection's version, so an entry is never stale.
        self._get_filtered_ids = lru_cache(FILTER_CACHE_SIZE)(self._list_filtered_ids)

    def search_collection(
        self, collection_name: str, query: BinaryIO | int, options: SearchOptions
    ) -> SearchResult:
        """Search with an image file, or with the id of a stored image, which is then excluded."""
        collection = collections.read_collection(self._catalog, collection_name)
        scope = self._build_scope(collection, query, options.filter)
        validate_group_by(options.group_by)
        # Otherwise every search would wait for the latest chunk of a running ingest job.
        collection = replace(collection, version=collection.min_read_version)

        configs = _select_configs(collection.settings, options)
        with ExitStack() as stack:
            if isinstance(query, int):
                extracted = self._load_stored_query(collection, query, configs, options)
            else:
                upload = stack.enter_context(self._upload_receiver.receive_upload(query))
                extracted = self._extract_uploaded_query(upload, configs, options)
            extracted = self._mask_templates(collection, extracted)
            retriever = Retriever(
                self._catalog, self._indexes, collection, scope, options, extracted.features
            )
            verify_hits = self._create_hit_verifier(collection, extracted, options)
            hits, verdict = self._collect_hits(retriever, extracted, options, verify_hits)
            page_hits = hits[options.offset : options.offset + options.limit]
            if not options.relation:
                page_hits = verify_hits(page_hits)
        return SearchResult(verdict, collection.pending_count, page_hits)

    def compare_images(self, first: BinaryIO, second: BinaryIO) -> Comparison:
        """Compare with the default settings, as if `first` were a query and `second` stored."""
        settings = CollectionSettings()
        configs = (settings.keypoint_config, _get_ls_config(settings))
        with (
            self._upload_receiver.receive_upload(first) as first_upload,
            self._upload_receiver.receive_upload(second) as second_upload,
        ):
            first_keypoints, first_vector = self._extract_operand(first_upload, configs, "first")
            second_keypoints, second_vector = self._extract_operand(
                second_upload, configs, "second"
            )
            match = match_pair(first_keypoints, second_keypoints)
            if match and first_upload.sha256 == second_upload.sha256:
                match = mark_identical(match)
            elif match:
                query = MatchedPage(first_keypoints, _wrap_upload(first_upload, SearchOptions()))
                stored = MatchedPage(second_keypoints, _wrap_upload(second_upload, SearchOptions()))
                match = verify_content(self._query_pool, match, query, stored).match
        return Comparison(match, compute_ls_distance(first_vector, second_vector))

    def render_preview(self, stream: BinaryIO, page: int = 1) -> QueryPreview:
        with self._upload_receiver.receive_upload(stream) as upload:
            return self._query_pool.run_function(render_query_preview, upload.content, page)

    def _build_scope(
        self, collection: Collection, query: BinaryIO | int, filter_text: str | None
    ) -> Scope:
        included_ids = None
        if filter_text is not None:
            included_ids = self._get_filtered_ids(collection, filter_text)
        return Scope(included_ids, excluded_ids=(query,) if isinstance(query, int) else ())

    def _list_filtered_ids(self, collection: Collection, filter_text: str) -> NDArray[np.int64]:
        with self._catalog.read() as connection:
            image_ids = images.list_image_ids(connection, collection, Selection(filter=filter_text))
        return np.array(image_ids, np.int64)

    def _extract_uploaded_query(
        self, upload: Upload, configs: Sequence[DescriptorConfig], options: SearchOptions
    ) -> _Query:
        features = self._extract_features(upload.content, configs, options)
        return _Query(features, upload.sha256, _wrap_upload(upload, options))

    def _load_stored_query(
        self,
        collection: Collection,
        image_id: int,
        configs: Sequence[DescriptorConfig],
        options: SearchOptions,
    ) -> _Query:
        """Use the stored descriptors. Decode the original for a region, or if one is missing."""
        ref = PageRef(image_id, options.page)
        features = {}
        with self._catalog.read() as connection:
            image = images.get_image_row(connection, collection, image_id)
            for config in configs if options.region is None else ():
                stored = stored_descriptors.get_page_descriptors(
                    connection, config.descriptor_id, [ref]
                )
                if intact := deserialize_intact(config, stored.items()):
                    features[config] = intact[ref]
        if len(features) < len(configs):
            with self._original_reader.open_original(image) as path:
                features = self._extract_features(path, configs, options)
        open_source = partial(
            open_stored_page, self._original_reader, image, options.page, options.region
        )
        return _Query(features, image.sha256, open_source)

    def _mask_templates(self, collection: Collection, query: _Query) -> _Query:
        config = collection.settings.keypoint_config
        if config not in query.features:
            return query
        templates = self._template_loader.load_templates(collection.id, config)
        masked = mask_templates(query.features[config], templates)
        if masked is None:
            return query
        return replace(query, features=query.features | {config: masked}, contains_template=True)

    def _extract_features(
        self, source: ImageSource, configs: Sequence[DescriptorConfig], options: SearchOptions
    ) -> dict[DescriptorConfig, Any]:
        features = self._query_pool.run_function(
            extract_query_features, source, configs, options.region, options.page
        )
        return dict(zip(configs, features, strict=True))

    def _extract_operand(
        self, upload: Upload, configs: Sequence[DescriptorConfig], ordinal: str
    ) -> list[Any]:
        """Extract one image of a comparison, and name it in a decoding error."""
        try:
            return self._query_pool.run_function(extract_query_features, upload.content, configs)
        except ImageError as error:
            raise type(error)(f"The {ordinal} image: {error}") from None

    def _create_hit_verifier(
        self, collection: Collection, query: _Query, options: SearchOptions
    ) -> _VerifyHits:
        config = collection.settings.keypoint_config
        if config not in query.features:
            return list
        page = MatchedPage(query.features[config], query.open_source)
        return HitVerifier(
            self._catalog,
            self._query_pool,
            self._original_reader,
            config,
            page,
            query.sha256,
            options,
        ).verify_hits

    def _collect_hits(
        self, retriever: Retriever, query: _Query, options: SearchOptions, verify_hits: _VerifyHits
    ) -> tuple[list[Hit], MatchVerdict | None]:
        """Append the ranking of each of the query's descriptors until the page is full."""
        required_count = options.offset + options.limit
        hits: list[Hit] = []
        verdict = None
        image_cache: dict[int, Image | None] = {}
        for config, features in query.features.items():
            earlier_hits, limit = hits, required_count
            while len(hits) < required_count:
                retrieval = retriever.retrieve_candidates(config, features, limit)
                verdict = retrieval.verdict or verdict
                new_hits = self._load_hits(retrieval.candidates, image_cache)
                if query.contains_template:
                    new_hits = _drop_template_matches(new_hits, verify_hits)
                if options.relation:
                    new_hits = [
                        hit
                        for hit in verify_hits(new_hits)
                        if hit.match and hit.match.relation in options.relation
                    ]
                hits = group_hits(earlier_hits + new_hits, options.group_by)
                if len(retrieval.candidates) < limit:
                    break  # The ranking is exhausted.
                limit *= RETRIEVAL_GROWTH_FACTOR
            if options.relation:
                break  # Only keypoint matches have a relation.
        if verdict == "match" and not any(hit.match for hit in hits):
            verdict = "no_match"  # Every match was deleted or has another relation.
        return hits, verdict

    def _load_hits(
        self, candidates: Sequence[Candidate], image_cache: dict[int, Image | None]
    ) -> list[Hit]:
        """Attach catalog records, and omit the images deleted since the index was synchronized."""
        image_ids = [candidate.ref.image_id for candidate in candidates]
        if new_ids := [image_id for image_id in image_ids if image_id not in image_cache]:
            with self._catalog.read() as connection:
                image_cache |= dict.fromkeys(new_ids) | images.get_images(connection, new_ids)
        return [
            candidate.to_hit(image)
            for candidate in candidates
            if (image := image_cache[candidate.ref.image_id])
        ]


def _drop_template_matches(hits: Sequence[Hit], verify_hits: _VerifyHits) -> list[Hit]:
    """A match that only a template supports is kept if all of the content is equal."""
    unsupported = [hit for hit in hits if hit.match and not has_own_evidence(hit.match)]
    dropped_pages = {
        (hit.image.id, hit.page)
        for hit in verify_hits(unsupported)
        if hit.match and hit.match.relation not in ("identical", "copy")
    }
    return [hit for hit in hits if (hit.image.id, hit.page) not in dropped_pages]


def _select_configs(settings: CollectionSettings, options: SearchOptions) -> list[DescriptorConfig]:
    """Return the descriptors to search with, in the order in which their hits are listed."""
    configs = []
    if options.mode != "similar":
        configs.append(settings.keypoint_config)
    if options.mode != "match":
        configs.append(
            _get_ls_config(settings) if options.distance else settings.vector_configs[-1]
        )
    return configs


def _get_ls_config(settings: CollectionSettings) -> DescriptorConfig:
    return next(config for config in settings.configs if config.index_kind is IndexKind.LS)


def _wrap_upload(upload: Upload, options: SearchOptions) -> _OpenSource:
    return lambda: nullcontext(PageSource(upload.content, options.page, options.region))
