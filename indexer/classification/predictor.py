"""The `Predictor` implementation: a stored classifier in a file that pool processes load."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from descriptors import embeddings, ssm
from descriptors.decoding import PREVIEW_SIDE, Page
from descriptors.extractor import DescriptorConfig
from indexer.catalog import classifiers
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog
from indexer.classification.classifier import Classifier, is_outdated
from indexer.errors import StaleExtractionError
from indexer.extraction.decoding import open_budgeted_image
from indexer.models import ImageSource, Prediction, Predictor
from indexer.storage.atomic_files import write_atomically


@dataclass(frozen=True, slots=True)
class FilePredictor:
    """A reference to a serialized classifier. Cheap to pickle; each process caches the arrays."""

    classifier_id: int
    path: Path
    embedding_config: DescriptorConfig | None
    """The embedding that the classifier was trained with."""
    is_outdated: bool
    """Whether it must be retrained. Until then, new images are stored without a prediction."""

    @property
    def input_size(self) -> int:
        return ssm.INPUT_SIDE

    def predict_labels(self, page: Page, features: Mapping[DescriptorConfig, Any]) -> Prediction:
        """Classify `page`, reusing its embedding if that is among `features`."""
        embedding = None
        if config := self.embedding_config:
            embedding = features.get(config)
            if embedding is None:
                embedding = config.extract_features(page, is_query=False)
        return _load_classifier(self.path).predict_labels(page.rgb, embedding)


class PredictorProvider:
    """Copies classifiers from the catalog to scratch files on first use. Thread-safe."""

    def __init__(self, catalog: Catalog, scratch_directory: Path) -> None:
        self._catalog = catalog
        self._scratch_directory = scratch_directory
        # By collection UUID, then by classifier id.
        self._predictors: dict[str, dict[int, FilePredictor]] = defaultdict(dict)
        self._lock = threading.Lock()

    def get_predictor(self, collection: Collection) -> Predictor | None:
        """Return the predictor of the collection's classifier, or None if it has none.

        Raises StaleExtractionError if that classifier was deleted after `collection` was read.
        """
        classifier_id = collection.classifier_id
        if classifier_id is None:
            return None
        with self._lock:
            predictors = self._predictors[collection.uuid]
            if classifier_id not in predictors:
                predictors[classifier_id] = self._create_predictor(collection.uuid, classifier_id)
                for obsolete_id in sorted(predictors)[: -classifiers.RETAINED_VERSION_COUNT]:
                    predictors.pop(obsolete_id).path.unlink(missing_ok=True)
            return predictors[classifier_id]

    def _create_predictor(self, collection_uuid: str, classifier_id: int) -> FilePredictor:
        with self._catalog.read() as connection:
            serialized = classifiers.find_serialized_classifier(connection, classifier_id)
        if serialized is None:
            raise StaleExtractionError
        path = self._scratch_directory / f"classifier-{collection_uuid}-{classifier_id}.npz"
        with write_atomically(path) as file:
            file.write(serialized.arrays)
        embedding_config = None
        if serialized.model:
            model = embeddings.ModelIdentity(**serialized.model)
            embedding_config = DescriptorConfig(embeddings.EXTRACTOR, model)
        return FilePredictor(classifier_id, path, embedding_config, is_outdated(serialized.arrays))


def classify_source(source: ImageSource, predictor: Predictor) -> Prediction:
    """Decode and classify the first page of `source`. Runs in a pool process."""
    with open_budgeted_image(source) as reader:
        # Ingest decodes at `PREVIEW_SIDE` or more, and both should predict from the same pixels.
        page = reader.read_page(1, max(PREVIEW_SIDE, predictor.input_size))
    return predictor.predict_labels(page, {})


@lru_cache(maxsize=4)
def _load_classifier(path: Path) -> Classifier:
    return Classifier.from_bytes(path.read_bytes())
