"""The Params that resolve ambiguous numbers, dates and labels in CSV and JSON."""

from typing import Literal

from sparkimb.params.typed import TypedParam, TypedParams


class ValueParams(TypedParams):
    decimal: TypedParam[Literal[".", ","] | None] = TypedParam(
        default=None, doc="The decimal mark, where the numbers leave it ambiguous."
    )
    thousands: TypedParam[Literal[",", ".", " ", "'"] | None] = TypedParam(
        default=None, doc="The thousands separator in numbers."
    )
    units: TypedParam[list[str] | None] = TypedParam(
        default=None, doc="Units to strip from numbers, such as $,%,kg. 12% becomes 12."
    )
    leading_zeros: TypedParam[Literal["check", "drop"]] = TypedParam(
        default="check",
        doc="For a feature such as 0042: reject it, since it may be a code, or read it as 42.",
    )
    null_value: TypedParam[list[str] | None] = TypedParam(
        default=None, doc="Text that stands for a missing number, date or label, such as N/A."
    )
    date_format: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Spark's pattern for dates that are not ISO, such as d/M/yyyy. With yy, the years are "
        "1969 to 2068.",
    )
    label_spelling: TypedParam[Literal["check", "keep", "merge"]] = TypedParam(
        default="check",
        doc="For labels that differ only in case or spaces: reject them, keep them apart, or "
        "merge them into the most frequent spelling.",
    )
