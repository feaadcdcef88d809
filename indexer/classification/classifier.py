"""A trained classifier: prediction, and its serialized form."""

import io
import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from descriptors import ssm
from indexer.classification.calibration import Calibration
from indexer.classification.features import FEATURE_VERSION, FeatureEncoder, FeatureSpace
from indexer.errors import ConflictError
from indexer.models import LabelScore, Prediction

# The keys of the stored .npz, in the order of the fields of `ssm.Codebook`.
_CODEBOOK_KEYS = ("projection", "words", "spreads")


@dataclass(frozen=True, slots=True)
class Classifier:
    labels: tuple[str, ...]
    encoder: FeatureEncoder
    space: FeatureSpace
    weights: NDArray[np.float32]
    """(labels, space.dimensions): one linear SVM per label."""
    calibration: Calibration
    min_probability: float

    @property
    def uses_embedding(self) -> bool:
        return "embedding" in self.space.kernels

    def predict_labels(
        self, rgb: NDArray[np.uint8], embedding: NDArray[np.float32] | None = None
    ) -> Prediction:
        """Classify (H, W, 3) RGB of any size. `embedding` is required if `uses_embedding`."""
        if self.uses_embedding and (
            embedding is None or len(embedding) != len(self.space.means["embedding"])
        ):
            raise ConflictError(
                "classifier_outdated",
                "The classifier was trained with a semantic model that the collection no longer "
                "uses. Retrain the classifier.",
            )
        record = self.encoder.encode_image(rgb, embedding, self.space.kernels)
        scores = self.weights @ self.space.compute_combined_vectors(record)[0]
        probabilities = self.calibration.compute_probabilities(scores)
        is_assigned = self.calibration.select_labels(scores, self.min_probability)
        order = np.argsort(-probabilities, kind="stable")
        top_index = order[0]
        if scores[top_index] >= self.calibration.rejection_thresholds[top_index]:
            confidence = float(probabilities[top_index])
        else:
            confidence = 1 / len(self.labels)  # Chance level: the image is out of distribution.
        return Prediction(
            tuple(self.labels[index] for index in order if is_assigned[index]),
            tuple(LabelScore(self.labels[index], float(probabilities[index])) for index in order),
            confidence,
        )

    def to_bytes(self) -> bytes:
        """Return an .npz file. Its keys are a stored format, independent of attribute names."""
        header = {
            "version": FEATURE_VERSION,
            "labels": self.labels,
            "params": asdict(self.encoder.params),
            "representation": self.space.representation,
            "mix": dict(self.space.kernel_weights),
            "min_probability": self.min_probability,
        }
        arrays: dict[str, Any] = {
            **dict(zip(_CODEBOOK_KEYS, self.encoder.codebook, strict=True)),
            "several": self.calibration.is_multilabel,
            "slopes": self.calibration.slopes,
            "offsets": self.calibration.offsets,
            "floors": self.calibration.rejection_thresholds,
            **{kernel: self.space.means[kernel] for kernel in self.space.kernels},
            "centres": self.space.semantic_centers,
            "whitening": self.space.whitening,
            "weights": self.weights.astype(np.float16),
        }
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps(header).encode(), allow_pickle=False, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = np.load(io.BytesIO(data), allow_pickle=False)
        header = _read_header(data)
        if is_outdated(data):
            raise ConflictError(
                "classifier_outdated",
                f"The classifier has feature version {header['version']}, but this release "
                f"extracts version {FEATURE_VERSION}. A worker retrains it: retry afterward.",
            )
        codebook = ssm.Codebook(*(arrays[key] for key in _CODEBOOK_KEYS))
        space = FeatureSpace(
            representation=header["representation"],
            semantic_centers=arrays["centres"],
            whitening=arrays["whitening"],
            means={kernel: arrays[kernel] for kernel in header["mix"]},
            kernel_weights=header["mix"],
        )
        calibration = Calibration(
            is_multilabel=bool(arrays["several"]),
            slopes=arrays["slopes"],
            offsets=arrays["offsets"],
            rejection_thresholds=arrays["floors"],
        )
        return cls(
            tuple(header["labels"]),
            FeatureEncoder(ssm.SsmParams(**header["params"]), codebook),
            space,
            arrays["weights"].astype(np.float32),
            calibration,
            header["min_probability"],
        )


def is_outdated(data: bytes) -> bool:
    """Return whether the serialized classifier was trained on features of another version."""
    return bool(_read_header(data)["version"] != FEATURE_VERSION)


def _read_header(data: bytes) -> Any:
    return json.loads(np.load(io.BytesIO(data), allow_pickle=False)["header"].item())
