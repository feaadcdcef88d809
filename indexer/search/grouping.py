"""Reduces ranked hits to the best hit of each image, or of each `group_by` value."""

from collections.abc import Hashable, Iterable

from indexer.catalog.filters import is_term_field
from indexer.catalog.images import Image
from indexer.catalog.terms import iterate_terms
from indexer.catalog.validation import validate_text
from indexer.errors import InvalidRequestError
from indexer.search.results import Hit


def validate_group_by(field: str | None) -> None:
    if field is not None and not is_term_field(validate_text(field, "group_by")):
        detail = (
            f"Invalid group_by field {field[:80]!r}. Use labels, predicted_labels, or a metadata "
            f"field such as metadata.{field[:40]}."
        )
        raise InvalidRequestError("bad_group_by", detail)


def group_hits(hits: Iterable[Hit], group_by: str | None) -> list[Hit]:
    """Return the first hit of each group, in the order of `hits`."""
    first_hit_by_group: dict[Hashable, Hit] = {}
    for hit in hits:
        first_hit_by_group.setdefault(_compute_group_key(hit.image, group_by), hit)
    return list(first_hit_by_group.values())


def _compute_group_key(image: Image, group_by: str | None) -> Hashable:
    """Return the set of the field's values, or the image id if it has none."""
    if group_by is None:
        return image.id
    terms = iterate_terms(image, [group_by.partition(".")[0]])
    values = frozenset(term.text for term in terms if term.field == group_by and term.text)
    return values or image.id
