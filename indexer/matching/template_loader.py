"""Loads the templates of a collection, and caches their keypoints."""

from functools import lru_cache

from descriptors.extractor import DescriptorConfig
from indexer.catalog import templates
from indexer.catalog.database import Catalog
from indexer.extraction.templates import extract_template
from indexer.matching.templates import TemplateModel
from indexer.runtime.process_pool import ProcessPool

_CACHE_SIZE = 64


class TemplateLoader:
    def __init__(self, catalog: Catalog, pool: ProcessPool) -> None:
        self._catalog = catalog
        self._pool = pool
        # Templates are immutable and ids are never reused, so an entry is never stale.
        self._get_model = lru_cache(_CACHE_SIZE)(self._build_model)

    def load_templates(self, collection_id: int, config: DescriptorConfig) -> list[TemplateModel]:
        with self._catalog.read() as connection:
            registered = templates.list_templates(connection, collection_id)
        models = (self._get_model(collection_id, template.id, config) for template in registered)
        return [model for model in models if model is not None]

    def _build_model(
        self, collection_id: int, template_id: int, config: DescriptorConfig
    ) -> TemplateModel | None:
        """Return None if the template has just been deleted."""
        with self._catalog.read() as connection:
            png = templates.find_png(connection, collection_id, template_id)
        if png is None:
            return None
        return TemplateModel.from_page(*self._pool.run_function(extract_template, png, config))
