"""Normalizing string labels whose different spellings may denote one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import Decimal

from sparkimb.errors import SparkimbError
from sparkimb.io.messages import quote_value
from sparkimb.io.values.cells import NULL_LIKE

_NUMBER = re.compile(r"\s*[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]{1,2})?\s*")
_NULL_LIKE = re.compile(NULL_LIKE)


def parse_integer(label: str) -> int | None:
    """Return the integer of up to 18 digits that `label` spells, if any."""
    if not _NUMBER.fullmatch(label):
        return None
    number = Decimal(label.replace(",", "."))
    return int(number) if number.adjusted() < 18 and number == int(number) else None


def build_label_mapping(
    columns: Mapping[str, Mapping[str, int]], spelling: str, *, as_numbers: bool
) -> dict[str, str]:
    """Map each label to its output spelling, given its count in each column.

    With `as_numbers`, the label 1 and the prediction 1.0 become one class.
    """
    counts: Counter[str] = sum(map(Counter, columns.values()), Counter())
    # Spaces around a number are not significant.
    mapping = {label: label if parse_integer(label) is None else label.strip() for label in counts}
    if spelling == "keep":
        return mapping
    for name, labels in columns.items():
        _reject_non_labels(name, list(labels))
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        groups[_normalize_label(label)].append(label)
    if spelling == "merge":
        return {label: group[0].strip() for group in groups.values() for label in group}
    for normalized, group in groups.items():
        is_per_column = as_numbers and isinstance(normalized, int)
        for present in columns.values() if is_per_column else [counts]:
            if (
                len(spellings := sorted({mapping[label] for label in group if label in present}))
                > 1
            ):
                names = [name for name, labels in columns.items() if set(group) & set(labels)]
                raise SparkimbError(
                    f"The labels {quote_value(spellings[0])} and {quote_value(spellings[1])} in "
                    f"{' and '.join(map(repr, names))} differ only in case, spaces or spelling. "
                    "Give --label-spelling merge for one class, or --label-spelling keep for two."
                )
        if is_per_column:
            mapping |= dict.fromkeys(group, mapping[group[0]])
    return mapping


def _normalize_label(label: str) -> int | str:
    text = "".join(unicodedata.normalize("NFKC", label).casefold().split())
    number = parse_integer(text)
    return text.rstrip(".") if number is None else number


def _reject_non_labels(name: str, labels: list[str]) -> None:
    """Among numbers, neither a fraction nor a word for a missing value is taken for a class."""
    non_numeric = sorted(label for label in labels if not _NUMBER.fullmatch(label))
    if not non_numeric:
        for label in sorted(labels):
            if not float(label.replace(",", ".")).is_integer():
                raise SparkimbError(
                    f"Column {name!r} contains {quote_value(label)}: this is not a class label. "
                    "Name another column, or give --label-spelling keep if the values are classes."
                )
    elif len(non_numeric) < len(labels) and all(
        _NULL_LIKE.fullmatch(w.strip().lower()) for w in non_numeric
    ):
        raise SparkimbError(
            f"Column {name!r} contains {quote_value(non_numeric[0])} among labels that are "
            "numbers. Give it in --null-value if it means missing, or --label-spelling keep if it "
            "is a class."
        )
