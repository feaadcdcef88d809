"""Training from files, without a store."""

import io
import subprocess
import sys
from dataclasses import replace
from itertools import combinations, count

import numpy as np
import pytest

from descriptors.ssm import SsmParams
from indexer.classification import block_matrices, classifier, fitting
from indexer.classification.classifier import Classifier
from indexer.classification.examples import Example
from indexer.classification.options import TrainingOptions
from indexer.classification.training import train_classifier
from indexer.errors import ConflictError, InvalidRequestError, TooLargeError
from indexer.runtime.process_pool import ProcessPool
from tests.support.images import load_photograph
from tests.support.textures import (
    FAST_TRAINING_OPTIONS,
    TEXTURE_CLASSES,
    generate_texture,
    save_image,
)

HELD_OUT_SEEDS = range(100, 104)


@pytest.fixture(scope="module")
def pool():
    with ProcessPool(1) as pool:
        yield pool


@pytest.fixture
def create_example(tmp_path):
    """A factory of examples whose files are named 0.png, 1.png and so on."""
    file_numbers = count()

    def create_example(labels, rgb, embedding=None):
        path = save_image(tmp_path / f"{next(file_numbers)}.png", rgb)
        return replace(Example.from_path(path, labels), embedding=embedding)

    return create_example


@pytest.fixture
def create_texture_examples(create_example):
    def create_texture_examples(images_per_label):
        return [
            create_example([label], generate_texture([label], seed))
            for label in TEXTURE_CLASSES
            for seed in range(images_per_label)
        ]

    return create_texture_examples


@pytest.fixture
def run_training(pool, tmp_path):
    def run_training(examples, options=FAST_TRAINING_OPTIONS, on_progress=lambda _: None):
        return train_classifier(examples, options, pool, tmp_path / "scratch", on_progress)

    return run_training


def assert_classifies_textures(result):
    for label in TEXTURE_CLASSES:
        for seed in HELD_OUT_SEEDS:
            prediction = result.classifier.predict_labels(generate_texture([label], seed))
            assert prediction.labels == (label,)


@pytest.mark.slow
def test_three_examples_per_label_suffice(run_training, create_texture_examples):
    result = run_training(create_texture_examples(3), TrainingOptions())

    assert_classifies_textures(result)
    report = result.report
    assert (report.image_count, report.fold_count) == (9, 3)
    assert np.sum(report.confusion, axis=1).tolist() == [3, 3, 3]
    assert report.accuracy == pytest.approx(np.trace(report.confusion) / 9)
    assert report.accuracy > 0.7
    assert "imprecise" in report.notes[0]


@pytest.mark.parametrize(
    ("overrides", "expected_weights"),
    [
        ({"representation": "bovw"}, {"spatial": 1}),
        ({"representation": "reordered"}, {"spatial": 1}),
        ({"representation": "spm"}, {"spatial": 1}),
        ({"alpha": 0.25}, {"spatial": 0.75, "semantic": 0.25}),
        ({"alpha": 1}, {"semantic": 1}),
    ],
)
@pytest.mark.slow
def test_every_representation_classifies_textures(
    run_training, create_texture_examples, overrides, expected_weights
):
    options = TrainingOptions(ssm="paper", slots=4, cost=2, **overrides)

    result = run_training(create_texture_examples(5), options)

    assert_classifies_textures(result)
    assert (result.report.kernel_weights, result.report.cost) == (expected_weights, 2)


def test_multilabel_training(run_training, create_example):
    label_sets = [*combinations(TEXTURE_CLASSES, 1), *combinations(TEXTURE_CLASSES, 2)]
    examples = [
        create_example(labels, generate_texture(labels, seed))
        for labels in label_sets
        for seed in range(10)
    ]

    result = run_training(examples)

    assert result.report.is_multilabel
    for labels in label_sets:
        prediction = result.classifier.predict_labels(generate_texture(labels, 100))
        assert sorted(prediction.labels) == list(labels)


def test_uninformative_labels_give_low_accuracy_and_abstentions(run_training, create_example):
    examples = [
        create_example(["ab"[seed % 2]], generate_texture(["dots"], seed)) for seed in range(80)
    ]

    result = run_training(examples)

    assert result.report.accuracy < 0.65
    queries = [generate_texture(["dots"], seed) for seed in range(100, 120)]
    assert sum(bool(result.classifier.predict_labels(rgb).labels) for rgb in queries) <= 4


def test_out_of_distribution_image_gets_no_label(run_training, create_texture_examples):
    result = run_training(create_texture_examples(8))

    shapes = (1, 1, 3), (200, 300, 3), (9, 9000, 3)
    blank_images = [np.full(shape, 255, np.uint8) for shape in shapes]
    photographs = map(load_photograph, ("astronaut", "coffee", "cat", "rocket"))
    for rgb in [*blank_images, *photographs]:
        prediction = result.classifier.predict_labels(rgb)
        assert prediction.labels == ()
        assert prediction.confidence < 0.6
        assert sum(score.probability for score in prediction.scores) == pytest.approx(1)


def test_color_alone_separates_labels(run_training, create_example):
    colors = {"red": (200, 30, 30), "blue": (30, 30, 200)}
    shapes = (1, 1, 3), (40, 60, 3), (2, 3000, 3), (500, 3, 3)
    examples = [
        create_example([label], np.full(shape, color, np.uint8))
        for label, color in colors.items()
        for shape in shapes
    ]

    result = run_training(examples)

    for label, color in colors.items():
        rgb = np.full((50, 50, 3), color, np.uint8)
        assert result.classifier.predict_labels(rgb).labels == (label,)


def test_rare_labels_and_unreadable_files_are_excluded_and_reported(
    run_training, create_example, create_texture_examples, tmp_path
):
    (tmp_path / "text.png").write_text("not an image")
    unreadable_examples = [
        Example.from_path(tmp_path / "text.png", ["dots"]),
        Example.from_path(tmp_path / "missing.png", ["rare"]),
    ]
    rare_examples = [
        create_example([label], load_photograph()) for label in ("rare", "rare", "typo")
    ]

    result = run_training(unreadable_examples + rare_examples + create_texture_examples(4))

    assert_classifies_textures(result)
    report = result.report
    assert (report.image_count, report.unreadable_count) == (12, 2)
    assert report.excluded_labels == {"rare": 2, "typo": 1}
    assert "'rare', 'typo'" in report.notes[0]


@pytest.mark.parametrize(
    ("readable_count", "message"), [(0, "None of the labeled"), (4, "5 of .* 2 more as 'dots'")]
)
def test_too_few_readable_files_raise_an_error(
    run_training, create_texture_examples, tmp_path, readable_count, message
):
    examples = create_texture_examples(3)
    for number in range(readable_count, 9):
        (tmp_path / f"{number}.png").unlink()

    with pytest.raises(InvalidRequestError, match=message):
        run_training(examples)


def test_oversized_classifier_is_rejected_before_any_file_is_read(run_training, tmp_path):
    examples = [Example.from_path(tmp_path / "missing", [str(label)]) for label in range(500)] * 3

    with pytest.raises(TooLargeError, match="Use fewer words"):
        run_training(examples, TrainingOptions(ssm=SsmParams(words=300)))


@pytest.mark.parametrize("is_informative", [True, False])
def test_embedding_is_used_if_informative_and_harmless_otherwise(
    run_training, create_example, is_informative
):
    rng = np.random.default_rng(0)

    def generate_inputs(label, seed):
        """Return an image and an embedding, of which only one depends on `label`."""
        signal = is_informative * np.eye(8)[TEXTURE_CLASSES.index(label)]
        embedding = (rng.normal(0, 0.2, 8) + signal).astype(np.float32)
        return generate_texture(["dots" if is_informative else label], seed), embedding

    examples = [
        create_example([label], *generate_inputs(label, seed))
        for seed, label in enumerate(TEXTURE_CLASSES * 20)
    ]

    result = run_training(examples)

    for label in TEXTURE_CLASSES:
        assert result.classifier.predict_labels(*generate_inputs(label, 100)).labels == (label,)
    if is_informative:
        with pytest.raises(ConflictError, match="Retrain"):
            result.classifier.predict_labels(load_photograph())


@pytest.mark.parametrize("recalibration_count", [6, 3000])
@pytest.mark.slow
def test_blockwise_fit_approximates_full_fit(
    run_training, create_texture_examples, monkeypatch, recalibration_count
):
    examples = create_texture_examples(12)
    options = replace(FAST_TRAINING_OPTIONS, alpha=0.2, cost=1, colour=False)
    monkeypatch.setattr(fitting, "_MAX_FEATURE_SPACE_IMAGES", 9)
    expected = run_training(examples, options).classifier.weights
    monkeypatch.setattr(fitting, "MAX_GRAM_IMAGES", 15)
    monkeypatch.setattr(fitting, "_RECALIBRATION_IMAGES", recalibration_count)
    monkeypatch.setattr(block_matrices, "_MAX_BLOCK_ROWS", 10)

    result = run_training(examples, options)

    assert result.report.image_count == 36
    assert_classifies_textures(result)
    assert np.linalg.norm(result.classifier.weights - expected) < 0.1 * np.linalg.norm(expected)


def test_progress_is_monotonic_and_cancellation_deletes_scratch_files(
    run_training, create_texture_examples, tmp_path
):
    examples, fractions = create_texture_examples(4), []
    run_training(examples, on_progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert np.diff([0, *fractions]).max() < 0.2

    for threshold in 0, 0.3, 0.7, 0.9:

        def cancel_training(fraction, threshold=threshold):
            if fraction > threshold:
                raise InterruptedError

        with pytest.raises(InterruptedError):
            run_training(examples, on_progress=cancel_training)
        assert not any((tmp_path / "scratch").iterdir())


def test_serialized_classifier_round_trips_until_feature_version_changes(
    run_training, create_texture_examples, monkeypatch
):
    original = run_training(create_texture_examples(4)).classifier
    rgb = generate_texture(TEXTURE_CLASSES[:2], 100)
    data = original.to_bytes()

    scores = Classifier.from_bytes(data).predict_labels(rgb).scores

    assert dict(scores) == pytest.approx(dict(original.predict_labels(rgb).scores), abs=1e-3)
    assert " ".join(np.load(io.BytesIO(data))) == (
        "header projection words spreads several slopes offsets floors "
        "spatial semantic colour centres whitening weights"
    )
    monkeypatch.setattr(classifier, "FEATURE_VERSION", "next")
    with pytest.raises(ConflictError, match="retrains"):
        Classifier.from_bytes(data)


def test_importing_training_loads_no_library_with_its_own_openmp():
    code = (
        "import sys, indexer.classification.training; "
        "print({'sklearn', 'faiss', 'torch'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
