"""The JSON of `evaluate --json` and figures.json. Each alias names an attribute of the result."""

from pydantic import Field

from app.schemas.base import ResponseModel
from app.schemas.labels import ClassificationMetrics


class View(ResponseModel):
    name: str
    window: float = Field(validation_alias="area_fraction")
    turn: float = Field(validation_alias="max_rotation_degrees")
    zoom: float = Field(validation_alias="scale")
    mirror: bool = Field(validation_alias="is_mirrored")
    relight: float = Field(validation_alias="lighting_change")
    tilt: float = Field(validation_alias="tilt_degrees")
    edit: str | None


class ViewMetrics(ResponseModel):
    view: View
    mean_rank: float
    first: float = Field(validation_alias="source_first_rate")
    misses: float = Field(validation_alias="miss_rate")
    false_matches: float | None = Field(validation_alias="false_match_rate")


class MatchingResult(ResponseModel):
    name: str
    rows: list[ViewMetrics] = Field(validation_alias="view_metrics")


class MatchingEvaluation(ResponseModel):
    pictures: int = Field(validation_alias="image_count")
    unreadable: int = Field(validation_alias="unreadable_count")
    queries: int = Field(validation_alias="query_count")
    results: list[MatchingResult]


class CurvePoint(ResponseModel):
    retrieved: int = Field(validation_alias="retrieved_count")
    precision: float
    recall: float


class RetrievalResult(ResponseModel):
    name: str
    precision: float
    recall: float
    anmrr: float
    mean_average_precision: float
    source_first: float = Field(validation_alias="source_first_rate")
    curve: list[CurvePoint]


class RetrievalEvaluation(ResponseModel):
    pictures: int = Field(validation_alias="image_count")
    unreadable: int = Field(validation_alias="unreadable_count")
    queries: int = Field(validation_alias="query_count")
    at: int = Field(validation_alias="cutoff_rank")
    results: list[RetrievalResult]


class LabelingResult(ResponseModel):
    name: str
    accuracy: float
    accuracy_deviation: float
    mean_average_precision: float
    mean_average_precision_deviation: float
    mean_confidence: float
    splits: list[ClassificationMetrics]


class LabelingEvaluation(ResponseModel):
    training: int = Field(validation_alias="training_count")
    testing: int = Field(validation_alias="test_count")
    unreadable: int = Field(validation_alias="unreadable_count")
    left_out: list[str] = Field(validation_alias="excluded_labels")
    results: list[LabelingResult]


class PairMetrics(ResponseModel):
    picture: str = Field(validation_alias="image_name")
    points: int = Field(validation_alias="keypoint_count")
    repeated: int = Field(validation_alias="repeated_count")
    correct: float = Field(validation_alias="correct_fraction")


class IlluminationResult(ResponseModel):
    invariants: int = Field(validation_alias="invariant_count")
    pairs: list[PairMetrics]


class IlluminationEvaluation(ResponseModel):
    results: list[IlluminationResult]
