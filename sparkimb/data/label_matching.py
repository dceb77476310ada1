"""Matching of a label from a parameter, a prediction or another table to its class."""

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from sparkimb.data.collation import CollatedString, find_equal_strings
from sparkimb.errors import SparkimbError, format_items

Value = TypeVar("Value")


def get_label_value(label: Any) -> Any:
    """Return a label's numeric value, with "true" as 1. Non-numeric text is returned unchanged."""
    if not isinstance(label, str):
        return label
    if label.lower() in ("true", "false"):
        return int(label.lower() == "true")
    try:
        number = Decimal(label)
    except InvalidOperation:
        return label
    return number if number.is_finite() else label


class LabelMatcher:
    """Matches a label exactly, else under the labels' collation, else by `get_label_value`."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self._labels = list(labels)
        self._index_by_label = {label: index for index, label in enumerate(self._labels)}
        self._indices_by_value: dict[Any, list[int]] = {}
        for index, label in enumerate(self._labels):
            self._indices_by_value.setdefault(get_label_value(label), []).append(index)
        collations = (
            label.collation for label in self._labels if isinstance(label, CollatedString)
        )
        self._collation = next(collations, None)

    def find_index(self, label: Any) -> int | None:
        if label in self._index_by_label:
            return self._index_by_label[label]
        if self._collation and isinstance(label, str):
            (index,) = find_equal_strings([label], self._labels, self._collation)
            if index is not None:
                self._index_by_label[label] = index
                return index
        indices = self._indices_by_value.get(get_label_value(label), [])
        if len(indices) > 1:
            raise SparkimbError(
                f"The label {label!r} could be any of the classes "
                f"{format_items(self._labels[index] for index in indices)}. "
                "Use one spelling for each class."
            )
        return indices[0] if indices else None

    def require_index(self, label: Any, param_name: str) -> int:
        index = self.find_index(label)
        if index is None:
            raise SparkimbError(
                f"{param_name} names the label {label!r}, which is not a class of this table. "
                f"Classes found: {format_items(self._labels)}."
            )
        return index


def index_by_class(
    values: Mapping[Any, Value], labels: Iterable[Any], param_name: str
) -> dict[int, Value]:
    """Convert a parameter's {label: value} to {class index: value}. A class may occur once."""
    matcher = LabelMatcher(labels)
    key_by_index: dict[int, Any] = {}
    for label in values:
        first_key = key_by_index.setdefault(matcher.require_index(label, param_name), label)
        if first_key is not label:
            raise SparkimbError(
                f"{param_name} has the keys {first_key!r} and {label!r}, "
                "which name the same class. Remove one."
            )
    return {index: values[label] for index, label in key_by_index.items()}


def align_counts(counts: Mapping[Any, int], labels: Collection[Any]) -> dict[Any, int]:
    """Return each label's count, or 0. Two tables may spell a collated class differently."""
    matcher = LabelMatcher(counts)
    values = list(counts.values())
    indices = {
        label: matcher.find_index(label)
        for label in labels
        if label in counts or isinstance(label, CollatedString)
    }
    return dict.fromkeys(labels, 0) | {
        label: values[index] for label, index in indices.items() if index is not None
    }
