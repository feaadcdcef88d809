"""Routes that train a classifier and predict labels."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, File
from pydantic import with_config

from app.api.parameters import CollectionName, EngineDependency, PictureForm
from app.schemas.base import RequestModel
from app.schemas.jobs import Job
from app.schemas.labels import Classification, ClassifierReport, LabelCounts
from indexer.classification.options import TrainingOptions

router = APIRouter(prefix="/collections/{name}", tags=["Labels"])


@with_config(RequestModel.model_config)
@dataclass(frozen=True, slots=True)
class StrictOptions(TrainingOptions):
    """Every option has a default, and those left as null are chosen by cross-validation."""


@router.get("/labels", summary="Count the images of each label")
def count_labels(engine: EngineDependency, name: CollectionName) -> LabelCounts:
    return LabelCounts.model_validate(engine.classifiers.count_labels(name))


@router.post(
    "/classifier", name="train", status_code=202, summary="Train a classifier on the labeled images"
)
def train_classifier(
    engine: EngineDependency,
    name: CollectionName,
    options: Annotated[StrictOptions | None, Body(examples=[{}])] = None,
) -> Job:
    """When the job is done, every image has `predicted_labels`, and so will each new one.

    The previous classifier stays active until the new one is ready.
    """
    job = engine.classifiers.submit_training_job(name, options or TrainingOptions())
    return Job.model_validate(job)


@router.get("/classifier", summary="Get the classifier's cross-validated report")
def get_classifier(engine: EngineDependency, name: CollectionName) -> ClassifierReport:
    return ClassifierReport.model_validate(engine.classifiers.get_report(name))


@router.post("/classify", name="classify", summary="Predict an image's labels")
def classify_image(
    engine: EngineDependency, name: CollectionName, form: Annotated[PictureForm, File()]
) -> Classification:
    return Classification.model_validate(engine.classifiers.classify_image(name, form.get_query()))
