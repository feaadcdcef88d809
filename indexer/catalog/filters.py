"""Compiles a JSON filter to a SQL condition on `images`. Unrecognized input is an error."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Boolean, ColumnElement, Table, and_, cast, func, not_, null, or_, select

from indexer.catalog import schema
from indexer.catalog.terms import INDEXED_COLUMNS, MAX_TEXT_LENGTH, to_term_number, to_term_text
from indexer.catalog.validation import (
    Scalar,
    flatten_value,
    normalize_label,
    parse_json,
    validate_text,
)
from indexer.errors import InvalidRequestError

type Condition = ColumnElement[bool]

_MAX_CONDITIONS = 100
_MAX_VALUES = 10_000
_MAX_DEPTH = 8
_MAX_EXACT_INTEGER = 2**53
_TEXT_COLUMNS = ("key", "name", "sha256")
_NUMBER_COLUMNS = ("id", "file_size", "width", "height", "pages", "confidence")
_LABEL_FIELDS = ("labels", "predicted_labels")
_RANGE_OPERATORS: Mapping[str, Callable[[Any, Any], Condition]] = frozendict(
    gt=operator.gt, gte=operator.ge, lt=operator.lt, lte=operator.le
)
_OPERATORS = ("eq", "in", *_RANGE_OPERATORS, "prefix", "exists", "not")


class FilterError(InvalidRequestError):
    def __init__(self, reason: str) -> None:
        example = '{"labels": "cat", "metadata.year": {"gte": 1990}}'
        super().__init__("bad_filter", f"{reason} Example of a filter: {example}.")


class FilterSource(NamedTuple):
    """The tables that a filter reads. A condition on a field that they lack is unknown (NULL)."""

    images: Table
    image_id: ColumnElement[int]
    """The column that `terms.image_id` refers to."""
    terms: Table
    term_columns: Sequence[str] = INDEXED_COLUMNS


_CATALOG = FilterSource(schema.images, schema.images.c.id, schema.terms)


def compile_filter(text: str, collection_id: int, source: FilterSource = _CATALOG) -> Condition:
    """Return the condition of the filter `text`, for a query on the collection's images."""
    root = parse_json(text, "The filter", "bad_filter")
    return _FilterCompiler(collection_id, source).compile_object(root, depth=0)


def names_only_ids(text: str | None) -> bool:
    """Return whether the valid filter `text` is a list of image ids."""
    match text and parse_json(text, "The filter", "bad_filter"):
        case {"id": {"in": _} | int()}:
            return True
        case _:
            return False


def reads_user_fields(text: str | None) -> bool:
    """Return whether the valid filter `text` has a condition on labels or metadata."""
    root = text and parse_json(text, "The filter", "bad_filter")
    paths = (field.split(".") for field, _ in flatten_value("", root, depth=-_MAX_DEPTH * 2))
    return any(not {"labels", "metadata"}.isdisjoint(path) for path in paths)


def is_term_field(field: str) -> bool:
    """Return whether `field` is stored in `terms` rather than in a column of `images`."""
    return field in _LABEL_FIELDS or (field.startswith("metadata.") and field != "metadata.")


class _FilterCompiler:
    def __init__(self, collection_id: int, source: FilterSource) -> None:
        self._collection_id = collection_id
        self._source = source
        self._condition_count = 0
        self._value_count = 0

    def compile_object(self, node: object, depth: int) -> Condition:
        if not isinstance(node, dict) or not node:
            raise FilterError("A filter must be a JSON object with at least one condition.")
        return and_(*(self._compile_member(name, value, depth + 1) for name, value in node.items()))

    def _compile_member(self, name: str, value: object, depth: int) -> Condition:
        self._condition_count += 1
        if depth > _MAX_DEPTH or self._condition_count > _MAX_CONDITIONS:
            raise FilterError(
                f"A filter can have at most {_MAX_CONDITIONS} conditions and {_MAX_DEPTH} levels."
            )
        if name == "not":
            return not_(self.compile_object(value, depth))
        if name in ("all", "any"):
            if not isinstance(value, list) or not value:
                raise FilterError(f"{name!r} requires a non-empty list of filters.")
            conditions = [self.compile_object(child, depth) for child in value]
            return and_(*conditions) if name == "all" else or_(*conditions)
        return self._compile_field(validate_text(name, "A filter field"), value, depth)

    def _compile_field(self, field: str, value: object, depth: int) -> Condition:
        if not is_term_field(field) and field not in _TEXT_COLUMNS + _NUMBER_COLUMNS:
            fields = ", ".join((*_LABEL_FIELDS, "metadata.NAME", *_TEXT_COLUMNS, *_NUMBER_COLUMNS))
            raise FilterError(f"Unknown field {field!r}. The fields are {fields}.")
        operands = value if isinstance(value, dict) else {"eq": value}
        if not operands or set(operands) - set(_OPERATORS):
            raise FilterError(f"The operators for {field} are {', '.join(_OPERATORS)}.")
        if not self._is_known(field):
            return cast(null(), Boolean)

        conditions = []
        # A single value must satisfy all comparisons, or [1, 9] would match {"gt": 4, "lt": 5}.
        comparisons = [
            self._compile_comparison(field, operator_name, operand)
            for operator_name, operand in operands.items()
            if operator_name not in ("exists", "not")
        ]
        if comparisons:
            conditions.append(self._match_value(field, *comparisons))
        if "exists" in operands:
            if not isinstance(operands["exists"], bool):
                raise FilterError("'exists' requires true or false.")
            has_field = self._compile_exists(field)
            conditions.append(has_field if operands["exists"] else not_(has_field))
        if "not" in operands:
            conditions.append(not_(self._compile_member(field, operands["not"], depth + 1)))
        return and_(*conditions)

    def _is_known(self, field: str) -> bool:
        if is_term_field(field):
            return field.partition(".")[0] in self._source.term_columns
        return field in self._source.images.c

    def _match_value(self, field: str, *comparisons: Condition) -> Condition:
        if is_term_field(field):
            return self._match_term(self._source.terms.c.field == field, *comparisons)
        if field == "sha256" and comparisons:
            return and_(*comparisons)  # NULL, hence unknown, for a file that is not read yet.
        return and_(self._source.images.c[field].is_not(None), *comparisons)

    def _compile_exists(self, field: str) -> Condition:
        if not field.startswith("metadata."):
            return self._match_value(field)
        is_nested_field = _match_prefix(self._source.terms.c.field, f"{field}.")
        return self._match_term((self._source.terms.c.field == field) | is_nested_field)

    def _match_term(self, *conditions: Condition) -> Condition:
        in_collection = self._source.terms.c.collection_id == self._collection_id
        return self._source.image_id.in_(
            select(self._source.terms.c.image_id).where(in_collection, *conditions)
        )

    def _compile_comparison(self, field: str, operator_name: str, operand: object) -> Condition:
        if operator_name != "in":
            values = [self._validate_scalar(field, operand)]
        elif isinstance(operand, list):
            values = [self._validate_scalar(field, value) for value in operand]
        else:
            raise FilterError("'in' requires a list of values.")

        if is_term_field(field):
            if operator_name in ("eq", "in"):
                return self._match_equal_terms(values)
            if isinstance(operand, str) and len(operand) > MAX_TEXT_LENGTH:
                raise FilterError(
                    f"{operator_name!r} compares at most {MAX_TEXT_LENGTH} characters."
                )
            is_text = isinstance(operand, str)
            column = self._source.terms.c.text if is_text else self._source.terms.c.number
        else:
            is_text = field in _TEXT_COLUMNS
            column = self._source.images.c[field]

        if not is_text:
            numbers = [to_term_number(value) for value in values]
            if None in numbers or operator_name == "prefix":
                raise FilterError(
                    f"{operand!r} is not a valid operand of {operator_name!r} on {field}."
                )
            return _compare_column(column, operator_name, numbers)
        if not all(isinstance(value, str) for value in values):
            raise FilterError(f"{field} is a text field, so its value must be a quoted string.")
        if operator_name != "prefix":
            return _compare_column(column, operator_name, values)
        if not operand:
            raise FilterError("'prefix' must not be empty.")
        return _match_prefix(column, str(values[0]))

    def _match_equal_terms(self, values: list[Scalar]) -> Condition:
        """A number also equals a differently typed one. Large integers compare only as text."""
        has_text = self._source.terms.c.text.in_([to_term_text(value) for value in values])
        numbers = [
            number
            for number in map(to_term_number, values)
            if number is not None and abs(number) < _MAX_EXACT_INTEGER
        ]
        return has_text | self._source.terms.c.number.in_(numbers) if numbers else has_text

    def _validate_scalar(self, field: str, value: object) -> Scalar:
        self._value_count += 1
        if self._value_count > _MAX_VALUES:
            raise FilterError(f"A filter can have at most {_MAX_VALUES:,} values.")
        if isinstance(value, str):
            text = validate_text(value, "A filter value")
            return normalize_label(text) if field in _LABEL_FIELDS else text
        if isinstance(value, bool):
            return value
        if isinstance(value, int | float) and to_term_number(value) is not None:
            return value
        raise FilterError(
            f"{field} must be compared with a string, a finite number, true or false. To match "
            'one of several values use {"in": [...]}, and for a missing field {"exists": false}.'
        )


def _compare_column(column: ColumnElement[Any], operator_name: str, values: list[Any]) -> Condition:
    if operator_name in _RANGE_OPERATORS:
        return _RANGE_OPERATORS[operator_name](column, values[0])
    return column.in_(values)


def _match_prefix(column: ColumnElement[str], prefix: str) -> Condition:
    # LIKE is case-insensitive in SQLite. The range conditions let both databases use an index.
    return and_(
        column >= prefix,
        column <= prefix + "\U0010ffff" * 4,
        func.substr(column, 1, len(prefix)) == prefix,
    )
