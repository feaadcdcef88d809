"""The handler of `train` jobs: train a classifier, activate it, and predict for stored images."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from descriptors import embeddings
from indexer.catalog import classifiers, images, stored_descriptors
from indexer.catalog.collections import Collection
from indexer.catalog.database import Catalog, Connection
from indexer.catalog.images import ImageRow, Selection
from indexer.catalog.jobs import JobProgress
from indexer.classification.examples import Example
from indexer.classification.options import TrainingOptions
from indexer.classification.predictor import PredictorProvider
from indexer.classification.report import serialize_report
from indexer.classification.training import TrainingResult, train_classifier
from indexer.extraction.originals import OriginalReader
from indexer.index.deserialization import deserialize_intact
from indexer.ingest.reextraction import Reextractor
from indexer.jobs.context import JobContext
from indexer.jobs.handler import JobHandler
from indexer.models import PageRef
from indexer.runtime.process_pool import ProcessPool

_LABELED_SELECTION = Selection(filter='{"labels": {"exists": true}}')
# The time to train on one image, relative to the time to predict its labels.
_RELATIVE_TRAINING_COST = 3


class TrainingJobHandler(JobHandler):
    kind = "train"

    def __init__(
        self,
        catalog: Catalog,
        predictors: PredictorProvider,
        job_pool: ProcessPool,
        original_reader: OriginalReader,
        scratch_directory: Path,
    ) -> None:
        self._catalog = catalog
        self._predictors = predictors
        self._job_pool = job_pool
        self._original_reader = original_reader
        self._scratch_directory = scratch_directory
        self._reextractor = Reextractor(catalog, job_pool, original_reader)

    def run_job(self, context: JobContext) -> None:
        collection = context.read_collection()
        with self._catalog.read() as connection:
            current = classifiers.find_current_classifier(connection, collection)
            # A resumed job may already have activated its classifier.
            is_trained = current is not None and current.job_id == context.job.id
            examples = [] if is_trained else self._load_examples(connection, collection)
        training_cost = _RELATIVE_TRAINING_COST * len(examples)
        training_fraction = training_cost / max(1, training_cost + collection.image_count)

        def report_progress(fraction: float) -> None:
            context.report_progress(JobProgress(progress=fraction * training_fraction))

        if not is_trained:
            options = TypeAdapter(TrainingOptions).validate_python(context.job.options)
            result = train_classifier(
                examples, options, self._job_pool, self._scratch_directory, report_progress
            )
            _activate_classifier(context, collection, result)
        self._reextractor.update_predictions(
            context, self._predictors.get_predictor, progress_start=training_fraction
        )

    def _load_examples(self, connection: Connection, collection: Collection) -> list[Example]:
        """If the collection has a semantic model, images without its embedding are omitted."""
        labeled_images = list_labeled_images(connection, collection)
        embeddings_by_id = {}
        if config := collection.settings.get_config(embeddings.EXTRACTOR.name):
            refs = [PageRef(image.id, 1) for image in labeled_images]
            stored = stored_descriptors.get_page_descriptors(connection, config.descriptor_id, refs)
            embeddings_by_id = {
                ref.image_id: vector
                for ref, vector in deserialize_intact(config, stored.items()).items()
            }
            labeled_images = [image for image in labeled_images if image.id in embeddings_by_id]
        return [
            Example(
                tuple(image.labels),
                partial(self._original_reader.open_original, image),
                embeddings_by_id.get(image.id),
            )
            for image in labeled_images
        ]


def list_labeled_images(connection: Connection, collection: Collection) -> list[ImageRow]:
    image_ids = images.list_image_ids(connection, collection, _LABELED_SELECTION)
    # Ids depend on the order in which decodes finished. Sorting by key makes training reproducible.
    return sorted(images.get_image_rows(connection, image_ids), key=lambda image: image.key)


def _activate_classifier(
    context: JobContext, collection: Collection, result: TrainingResult
) -> None:
    """Store `result`. `collection` must be the state from which the examples were loaded."""
    config = collection.settings.get_config(embeddings.EXTRACTOR.name)
    model = asdict(config.params) if config and result.classifier.uses_embedding else None
    serialized = classifiers.SerializedClassifier(result.classifier.to_bytes(), model)
    report = serialize_report(result.report)
    with context.open_writer() as writer:
        classifiers.activate_classifier(
            writer.connection, writer.collection.id, context.job.id, serialized, report
        )
