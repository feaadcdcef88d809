"""Training as a job, and its effect on stored and new images."""

import io

import cv2
import numpy as np
import pytest

from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.classification import classifier
from indexer.classification.options import TrainingOptions
from indexer.errors import ConflictError, InvalidRequestError
from tests.support.engine import get_images_by_key, search_keys, submit_batch
from tests.support.images import encode_image


def generate_shapes(label, seed):
    """Return a JPEG of circles if `label` is "discs", and otherwise of rectangles."""
    rng = np.random.default_rng(seed)
    rgb = np.full((128, 128, 3), 200, np.uint8)
    for x, y, size in rng.integers((0, 0, 5), (128, 128, 14), (30, 3)).tolist():
        if label == "discs":
            cv2.circle(rgb, (x, y), size, (40, 40, 40), 2)
        else:
            cv2.rectangle(rgb, (x, y), (x + 2 * size, y + size), (40, 40, 40), 2)
    return encode_image(rgb)


def populate_collection(engine, collection):
    """Ingest 10 labeled and 2 unlabeled images of each class."""
    files, manifest = [], []
    for label in "discs", "boxes":
        for seed in range(12):
            key = f"{label}{seed}"
            files.append((key, generate_shapes(label, seed)))
            manifest.append({"file": key, "key": key, "labels": [label] if seed < 10 else []})
    engine.jobs.wait_for_job(submit_batch(engine, collection, files, manifest).id)


@pytest.mark.slow
def test_training_predicts_for_stored_and_new_images_and_preserves_labels(engine, collection):
    classifiers = engine.classifiers
    populate_collection(engine, collection)
    first_job = classifiers.submit_training_job(collection, TrainingOptions())
    first_job = engine.jobs.wait_for_job(first_job.id)
    assert (first_job.state, first_job.succeeded) == ("done", 24)
    first_report = classifiers.get_report(collection)
    assert first_report.accuracy > 0.9

    upload = io.BytesIO(generate_shapes("boxes", 50))
    new_image = engine.uploads.add_image(collection, upload, "new", key="new").image
    images = get_images_by_key(engine, collection)
    assert (new_image.labels, new_image.predicted_labels) == ([], ["boxes"])
    assert (images["discs11"].labels, images["discs11"].predicted_labels) == ([], ["discs"])
    assert classifiers.classify_image(collection, new_image.id).labels == ("boxes",)
    unlabeled_discs = '{"predicted_labels": "discs", "labels": {"exists": false}}'
    keys = search_keys(engine, collection, new_image.id, mode="similar", filter=unlabeled_discs)
    assert sorted(keys) == ["discs10", "discs11"]

    first_page = engine.images.list_images(collection, order="least_sure", limit=20)
    second_page = engine.images.list_images(
        collection, order="least_sure", cursor=first_page.next_cursor
    )
    confidences = [image.confidence for image in first_page.images + second_page.images]
    assert confidences == sorted(image.confidence for image in images.values())

    engine.images.edit_images(collection, Selection(key="new"), Edit(labels=["discs"]))
    second_job = classifiers.submit_training_job(collection, TrainingOptions())
    prediction = classifiers.classify_image(collection, io.BytesIO(generate_shapes("discs", 51)))
    assert prediction.scores[0].label == "discs"
    engine.jobs.wait_for_job(second_job.id)
    second_report = classifiers.get_report(collection)
    assert second_report.version > first_report.version
    assert second_report.image_count == 21
    assert engine.images.get_image(collection, new_image.id).labels == ["discs"]


@pytest.mark.slow
def test_cancelled_training_stores_no_classifier_and_can_be_retried(engine, collection):
    populate_collection(engine, collection)
    job = engine.classifiers.submit_training_job(collection, TrainingOptions())
    next(update for update in engine.jobs.watch_job(job.id) if update.state == "running")

    assert engine.jobs.cancel_job(job.id).state == "cancelled"
    with pytest.raises(ConflictError, match="no classifier"):
        engine.classifiers.get_report(collection)
    assert engine.jobs.wait_for_job(engine.jobs.retry_job(job.id).id).state == "done"


def test_collection_without_labels_cannot_train_or_classify(engine, collection):
    engine.collections.configure_collection(collection)

    with pytest.raises(InvalidRequestError, match="No image has a label"):
        engine.classifiers.submit_training_job(collection, TrainingOptions())
    with pytest.raises(ConflictError, match="then train"):
        engine.classifiers.classify_image(collection, io.BytesIO(generate_shapes("discs", 0)))


@pytest.mark.slow
def test_outdated_classifier_accepts_uploads_and_is_retrained(open_engine, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, open_engine(tmp_path, processes=1) as engine:
        engine.start_worker()
        populate_collection(engine, "c")
        patch.setattr(classifier, "FEATURE_VERSION", "earlier")
        job = engine.classifiers.submit_training_job("c", TrainingOptions(cost=2.0))
        engine.jobs.wait_for_job(job.id)

    with open_engine(tmp_path, processes=1) as engine:
        upload = io.BytesIO(generate_shapes("boxes", 50))
        assert engine.uploads.add_image("c", upload, "new", key="new").image.confidence is None

        engine.start_worker()
        assert engine.jobs.wait_for_job(engine.jobs.list_jobs()[0].id).state == "done"
        assert get_images_by_key(engine, "c")["new"].predicted_labels == ["boxes"]
        assert engine.classifiers.get_report("c").cost == 2.0
