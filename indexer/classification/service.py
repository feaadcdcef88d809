"""The classification API: submit a training job, read its report, classify an image."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import BinaryIO

from indexer.catalog import classifiers, images, jobs, terms
from indexer.catalog.collections import Collection, list_collections, read_collection
from indexer.catalog.database import Catalog
from indexer.catalog.writer import Writer, open_writer
from indexer.classification.examples import validate_label_sets
from indexer.classification.job_handler import list_labeled_images
from indexer.classification.options import TrainingOptions
from indexer.classification.predictor import PredictorProvider, classify_source
from indexer.classification.report import ClassifierReport, deserialize_report
from indexer.errors import ConflictError, NotFoundError
from indexer.extraction.originals import OriginalReader
from indexer.models import ImageSource, Prediction
from indexer.runtime.process_pool import ProcessPool
from indexer.storage.uploads import UploadReceiver

_MAX_COUNTED_LABELS = 10_000


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """The number of images per label."""

    labels: dict[str, int]
    predicted_labels: dict[str, int]


class ClassifierService:
    def __init__(
        self,
        catalog: Catalog,
        predictors: PredictorProvider,
        query_pool: ProcessPool,
        original_reader: OriginalReader,
        upload_receiver: UploadReceiver,
        on_job_queued: Callable[[], None],
    ) -> None:
        self._catalog = catalog
        self._predictors = predictors
        self._query_pool = query_pool
        self._original_reader = original_reader
        self._upload_receiver = upload_receiver
        self._on_job_queued = on_job_queued

    def submit_training_job(self, collection_name: str, options: TrainingOptions) -> jobs.Job:
        """Queue a training job, or raise if the collection's labels do not suffice."""
        collection = read_collection(self._catalog, collection_name)
        with self._catalog.read() as connection:
            labeled_images = list_labeled_images(connection, collection)
        validate_label_sets([image.labels for image in labeled_images])
        with open_writer(self._catalog, collection_name) as writer:
            job_row = jobs.create_job(
                writer.connection, writer.collection, "train", options=asdict(options)
            )
        self._on_job_queued()
        return job_row.to_job()

    def queue_retraining(self) -> None:
        """Queue a training job for each classifier that an upgrade has made unusable."""
        with self._catalog.read() as connection:
            all_collections = list_collections(connection)
        for collection in all_collections:
            predictor = self._predictors.get_predictor(collection)
            if predictor and predictor.is_outdated:
                with open_writer(self._catalog, collection.name) as writer:
                    _queue_retraining(writer, predictor.classifier_id)

    def get_report(self, collection_name: str) -> ClassifierReport:
        collection = read_collection(self._catalog, collection_name)
        with self._catalog.read() as connection:
            row = classifiers.find_current_classifier(connection, collection)
        if row is None:
            raise _create_no_classifier_error(collection_name)
        return deserialize_report(row.report, row.id, datetime.fromtimestamp(row.created_at, UTC))

    def classify_image(self, collection_name: str, query: BinaryIO | int) -> Prediction:
        """Classify a file, or the stored image whose id is `query`."""
        collection = read_collection(self._catalog, collection_name)
        predictor = self._predictors.get_predictor(collection)
        if predictor is None:
            raise _create_no_classifier_error(collection_name)
        with self._open_query(collection, query) as source:
            return self._query_pool.run_function(classify_source, source, predictor)

    @contextmanager
    def _open_query(self, collection: Collection, query: BinaryIO | int) -> Iterator[ImageSource]:
        if isinstance(query, int):
            with self._catalog.read() as connection:
                image = images.get_image_row(connection, collection, query)
            with self._original_reader.open_original(image) as path:
                yield path
        else:
            with self._upload_receiver.receive_upload(query) as upload:
                yield upload.content

    def count_labels(self, collection_name: str) -> LabelCounts:
        collection = read_collection(self._catalog, collection_name)
        with self._catalog.read() as connection:
            labels, predicted_labels = (
                terms.count_values(connection, collection.id, field, _MAX_COUNTED_LABELS)
                for field in ("labels", "predicted_labels")
            )
        return LabelCounts(labels, predicted_labels)


def _queue_retraining(writer: Writer, classifier_id: int) -> None:
    connection, collection = writer.connection, writer.collection
    current = classifiers.find_current_classifier(connection, collection)
    is_training = jobs.list_unfinished_jobs(connection, collection_id=collection.id, kind="train")
    if current is None or current.id != classifier_id or is_training:
        return
    options = asdict(TrainingOptions())
    with suppress(NotFoundError):
        options = jobs.get_job_row(connection, current.job_id).options
    jobs.create_job(connection, collection, "train", options=options)


def _create_no_classifier_error(collection_name: str) -> ConflictError:
    return ConflictError(
        "no_classifier",
        f"Collection {collection_name!r} has no classifier. Assign at least 2 labels to a few "
        "images each, then train.",
    )
