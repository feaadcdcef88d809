"""Options that select images, and the filter that combines them."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

lazy from indexer.catalog.images import Selection
lazy from indexer.catalog.validation import parse_json
lazy from indexer.engine import Engine
lazy from indexer.errors import NotFoundError

FilterOption = Annotated[
    str | None,
    Option(
        "--filter",
        metavar="JSON",
        help="""Only images that match a filter, such as '{"metadata.year": {"gte": 1990}}' or """
        """'{"labels": {"exists": false}}'. The operators are eq, in, gt, gte, lt, lte, prefix, """
        "exists and not. Combine filters with all, any and not.",
    ),
]
PrefixOption = Annotated[
    str | None, Option("--prefix", metavar="TEXT", help="Only images whose key has this prefix.")
]
LabeledOption = Annotated[
    str | None, Option("--labelled", metavar="LABEL", help="Only images with this label.")
]
PredictedOption = Annotated[
    str | None,
    Option("--predicted", metavar="LABEL", help="Only images with this predicted label."),
]


def build_filter(
    filter_json: str | None,
    prefix: str | None,
    label: str | None,
    predicted_label: str | None,
    keys: Sequence[str] | None = None,
    *,
    unlabeled_only: bool = False,
) -> str | None:
    """Return the conjunction of the given conditions as JSON. An empty string counts as given."""
    conditions: list[Any] = []
    if prefix is not None:
        conditions.append({"key": {"prefix": prefix}})
    if label is not None:
        conditions.append({"labels": label})
    if predicted_label is not None:
        conditions.append({"predicted_labels": predicted_label})
    if unlabeled_only:
        conditions.append({"labels": {"exists": False}})
    if keys:
        conditions.append({"key": {"in": keys}})
    if not conditions:
        return filter_json
    if filter_json is not None:
        conditions.append(parse_json(filter_json, "The filter", "bad_filter"))
    return json.dumps({"all": conditions})


def count_images(engine: Engine, collection: str, selection: Selection) -> int:
    return engine.images.list_images(collection, selection, limit=1).total


def get_image_id(engine: Engine, collection: str, key: str) -> int:
    if images := engine.images.list_images(collection, Selection(key=key), limit=1).images:
        return images[0].id
    raise create_missing_key_error(collection, key)


def create_missing_key_error(collection: str, key: str) -> NotFoundError:
    detail = f"There is no image with the key {key!r} in {collection!r}. See `pictrace list`."
    return NotFoundError("no_such_image", detail)
