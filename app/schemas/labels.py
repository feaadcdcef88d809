"""Wire models of predictions and classifier reports. Fractions are from 0 to 1."""

from datetime import datetime

from pydantic import Field

from app.schemas.base import ResponseModel


class Score(ResponseModel):
    label: str
    probability: float


class Classification(ResponseModel):
    labels: list[str]
    """Empty if no label is probable enough."""
    scores: list[Score]
    """Every label, in descending order of probability."""


class LabelCounts(ResponseModel):
    labels: dict[str, int]
    predicted_labels: dict[str, int]


class LabelQuality(ResponseModel):
    label: str
    pictures: int = Field(validation_alias="image_count")
    precision: float | None
    recall: float
    average_precision: float


class ClassificationMetrics(ResponseModel):
    accuracy: float
    mean_average_precision: float
    mean_confidence: float
    unsure: float = Field(validation_alias="abstention_rate")
    labels: list[LabelQuality]
    confusion: list[list[int]]


class ClassifierReport(ClassificationMetrics):
    pictures: int = Field(validation_alias="image_count")
    unreadable: int = Field(validation_alias="unreadable_count")
    left_out: dict[str, int] = Field(validation_alias="excluded_labels")
    several_labels: bool = Field(validation_alias="is_multilabel")
    folds: int = Field(validation_alias="fold_count")
    alpha: float
    cost: float
    kernels: dict[str, float] = Field(validation_alias="kernel_weights")
    notes: list[str]
    version: int
    trained_at: datetime
