"""Classification metrics, and the stored form of a report."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from indexer.classification.calibration import Calibration
from indexer.classification.report import compute_metrics, deserialize_report, serialize_report

LABELS = ("a", "b", "c")


def create_identity_calibration(is_multilabel):
    return Calibration(is_multilabel, np.ones(3), np.zeros(3), np.full(3, -np.inf))


def list_precision_recall(metrics):
    return [(label.precision, label.recall) for label in metrics.labels]


def test_single_label_metrics():
    probabilities = [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.05, 0.9, 0.05], [0.3, 0.3, 0.4]]
    targets = np.eye(3, dtype=bool)[[0, 0, 1, 2]]
    calibration = create_identity_calibration(is_multilabel=False)

    metrics = compute_metrics(LABELS, np.log(probabilities), targets, calibration, 0.6)

    assert (metrics.accuracy, metrics.abstention_rate) == (0.75, 0.25)
    assert metrics.mean_confidence == pytest.approx(0.7)
    assert metrics.mean_average_precision == pytest.approx(((1 + 2 / 3) / 2 + 1 + 1) / 3)
    assert list_precision_recall(metrics) == [(1, 0.5), (0.5, 1), (None, 0)]
    assert metrics.confusion == ((1, 1, 0), (0, 1, 0), (0, 0, 1))


def test_multilabel_metrics():
    scores = np.array([[2, 1, -1], [2, -2, 1], [-3, -2, -1]], np.float32)
    targets = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]], bool)
    calibration = create_identity_calibration(is_multilabel=True)

    metrics = compute_metrics(LABELS, scores, targets, calibration, 0.6)

    assert (metrics.accuracy, metrics.abstention_rate) == (1, 1 / 3)
    assert list_precision_recall(metrics) == [(1, 1), (1, 0.5), (0, 0)]
    assert metrics.confusion == ((2, 0, 0), (0, 1, 1), (0, 0, 1))


def test_stored_report_keeps_its_keys():
    stored_report = {
        "accuracy": 1.0,
        "mean_average_precision": 1.0,
        "mean_confidence": 0.9,
        "unsure": 0.25,
        "labels": [
            {"label": "a", "pictures": 4, "precision": None, "recall": 0, "average_precision": 1}
        ],
        "confusion": [[4]],
        "pictures": 4,
        "unreadable": 2,
        "left_out": {"typo": 1},
        "several_labels": False,
        "folds": 3,
        "alpha": 0.1,
        "cost": 4.0,
        "kernels": {"spatial": 0.9, "colour": 0.1},
        "notes": ["A note."],
    }

    report = deserialize_report(stored_report, version=7, trained_at=datetime.now(UTC))

    assert (report.version, report.image_count, report.fold_count) == (7, 4, 3)
    assert json.loads(json.dumps(serialize_report(report))) == stored_report
