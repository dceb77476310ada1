"""Class indices for labels, predictions and probability vectors, and the positive class."""

from collections.abc import Sequence
from typing import Any

from sparkimb.data.label_matching import LabelMatcher, get_label_value
from sparkimb.data.labels import Label, validate_labels
from sparkimb.errors import SparkimbError, format_items


def _is_text_label(label: Any) -> bool:
    return isinstance(get_label_value(label), str)


class LabelIndex:
    """The classes of a table. Predictions and parameters match a class by value, in any type."""

    def __init__(self, labels: Sequence[Any], column_name: str) -> None:
        self.column_name = column_name
        self.labels: list[Label] = sorted(validate_labels(labels, column_name))
        self._matcher = LabelMatcher(self.labels)

    def find_index(self, label: Any) -> int | None:
        return self._matcher.find_index(label)

    def get_index(self, label: Any) -> int:
        index = self.find_index(label)
        if index is None:
            raise SparkimbError(
                f"positive_label={label!r} is not a class of column "
                f"{self.column_name!r}. Classes found: {format_items(self.labels)}."
            )
        return index

    def _add_labels(self, values: Sequence[Any]) -> None:
        """Add classes that occur in no row, in the type and format of the existing labels."""
        reference = self.labels[0]
        added: set[Label] = set()
        for value in map(get_label_value, values):
            if not isinstance(reference, str):
                added.add(type(reference)(value))
            elif reference.lower() in ("true", "false") and value in (0, 1):
                added.add(str(bool(value)).lower())
            else:
                added.add(str(value if isinstance(value, str) or value % 1 else int(value)))
        self.labels = sorted({*self.labels, *added})
        self._matcher = LabelMatcher(self.labels)

    def _is_compatible(self, label: Any) -> bool:
        """Return whether `label` is compatible with the type and format of the existing labels."""
        reference, value = self.labels[0], get_label_value(label)
        if isinstance(reference, bool):
            return value in (0, 1)
        if isinstance(value, str):
            return any(map(_is_text_label, self.labels))
        if (
            isinstance(reference, str)
            and isinstance(label, str)
            and any(map(_is_text_label, self.labels))
        ):
            return True
        return value % 1 == 0 and not all(map(_is_text_label, self.labels))

    def add_predicted_labels(self, predictions: Sequence[Any], column_name: str) -> list[Any]:
        """Add a class for each prediction that matches no label, and return those predictions."""
        unseen_labels = sorted(value for value in predictions if self.find_index(value) is None)
        none_match = len(unseen_labels) == len(predictions) and len(self.labels) > 1
        if none_match or not all(map(self._is_compatible, unseen_labels)):
            raise SparkimbError(
                f"Column {column_name!r} predicts {format_items(unseen_labels, max_items=5)}, "
                f"but the classes in column {self.column_name!r} are {format_items(self.labels)}. "
                "Encode both the same way, for example with IndexToString. If these are scores, "
                "pass the column as score_col. To predict from score_col instead, set threshold."
            )
        self._add_labels(unseen_labels)
        return unseen_labels

    def align_with_vector(self, vector_size: int, column_name: str) -> None:
        """Align class i with element i of a probability vector, as in MLlib."""
        values = [get_label_value(label) for label in self.labels]
        indices = range(vector_size)
        are_vector_indices = len(set(values)) == len(values) and set(values) <= set(indices)
        if vector_size < 2 or not are_vector_indices or not self._is_compatible(vector_size - 1):
            raise SparkimbError(
                f"Column {column_name!r} holds vectors of length {vector_size}, whose elements "
                f"correspond to the classes 0, 1, ..., but column {self.column_name!r} has "
                f"{format_items(self.labels)}. Use the indexed label, or pass the positive "
                "class's probability as a numeric column."
            )
        self._add_labels([index for index in indices if self.find_index(index) is None])
        self.labels.sort(key=get_label_value)
        self._matcher = LabelMatcher(self.labels)

    def choose_positive(self, positive_label: Label | None) -> int | None:
        """Return the index of the positive class, or None if multiclass and `positive_label` is
        None.

        If there is only one class, a second is added.
        """
        if len(self.labels) == 1:
            positive_label = self._add_second_class(positive_label)
        if positive_label is not None:
            return self.get_index(positive_label)
        if len(self.labels) > 2:
            return None
        if self.find_index(1) is None:
            raise SparkimbError(
                f"Column {self.column_name!r} has the classes {format_items(self.labels)}. "
                "Set positive_label to one of them."
            )
        return self.find_index(1)

    def _add_second_class(self, positive_label: Label | None) -> Label:
        (only_label,) = self.labels
        if positive_label is None:
            positive_label = only_label if _is_text_label(only_label) else 1
        if self.find_index(positive_label) is not None:
            self._add_labels(
                [
                    f"not {only_label}"
                    if _is_text_label(only_label)
                    else int(get_label_value(only_label) == 0)
                ]
            )
        elif self._is_compatible(positive_label):
            self._add_labels([positive_label])
        return positive_label
