"""The one type that fits all the cells of a text column, or an error that names a setting."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from sparkimb.errors import SparkimbError
from sparkimb.io.messages import quote_value
from sparkimb.io.values.cells import ISO_KINDS, NUMBER_KINDS, UNPARSED_KINDS, CellStats
from sparkimb.io.values.date_patterns import get_pattern_type
from sparkimb.io.values.params import ValueParams
from sparkimb.io.values.time_units import UNIT_PATTERNS

#: A "feature" may be declared categorical instead. A "score" is never written, so it may lose
#: leading zeros and digits. An "exact" column is neither.
ColumnRole = Literal["feature", "score", "exact"]

_MAX_DECIMAL_DIGITS = 38
_DATE_KINDS = ["formatted", *ISO_KINDS]


@dataclass(frozen=True)
class ColumnType:
    sql_type: str
    #: "formatted" for --date-format, a key of `UNIT_PATTERNS`, or None if a cast parses it.
    notation: str | None = None


def find_decimal_marks(
    columns: Iterable[Mapping[str, CellStats]], params: ValueParams, *, allow_comma: bool
) -> set[str]:
    """Return the characters that are known to be decimal marks in this input."""
    decimal = params.get_value(params.decimal)
    thousands = params.get_value(params.thousands)
    if configured_mark := decimal or {".": ",", ",": "."}.get(thousands or ""):
        return {configured_mark}
    return {kind for kinds in columns for kind in kinds} & {".", ","} if allow_comma else {"."}


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    role: ColumnRole
    #: Statistics by cell kind.
    kinds: Mapping[str, CellStats]

    def infer_type(self, decimal_marks: set[str], params: ValueParams) -> ColumnType | None:
        """Return None for a column of text."""
        kinds, date_format = self.kinds, params.get_value(params.date_format)
        number_count, date_count = self._count_cells(NUMBER_KINDS), self._count_cells(_DATE_KINDS)
        if not number_count and not date_count:
            if not kinds and self.role == "score":  # So that it is rejected as null, not as text.
                return ColumnType("double")
            unit_kinds = UNIT_PATTERNS if self.role == "feature" else {}
            unparsed_count = self._count_cells([*UNPARSED_KINDS, *unit_kinds])
            if unparsed_count < max(1, self._count_cells(["text"])):
                return None
        self._reject_unparsed(date_format)
        self._reject_mixed_kinds()
        if number_count:
            self._reject_ambiguous_marks(decimal_marks)
            if self.role != "score" and params.get_value(params.leading_zeros) == "check":
                self._reject_leading_zeros()
            return ColumnType(self.infer_number_type())
        if "timestamp" in kinds and len(kinds) > 1:
            raise self._build_kind_error(
                "timestamp", "but other cells have no time zone", "Give every cell a zone, or none"
            )
        kind = next(kind for kind in [*_DATE_KINDS, *UNIT_PATTERNS] if kind in kinds)
        if kind == "formatted":
            return ColumnType(get_pattern_type(date_format or ""), kind)
        if kind in UNIT_PATTERNS:
            scale = kinds[kind].max_fraction_digits
            return ColumnType(f"decimal(18,{scale})" if scale else "bigint", kind)
        return ColumnType(kind)

    def infer_number_type(self) -> str:
        """Return the simplest SQL type that rounds no cell."""
        stats = self.kinds.values()
        integer_digits = max(cells.max_integer_digits for cells in stats)
        scale = max(cells.max_fraction_digits for cells in stats)
        if self.kinds.keys() == {"integer"} and integer_digits <= _MAX_DECIMAL_DIGITS:
            return "bigint" if integer_digits <= 18 else f"decimal({_MAX_DECIMAL_DIGITS},0)"
        example = next(filter(None, (cells.precision_loss_example for cells in stats)), None)
        if not example:
            return "double"
        has_floats = any(cells.has_floats for cells in stats)
        if integer_digits + scale <= _MAX_DECIMAL_DIGITS and not has_floats:
            return f"decimal({_MAX_DECIMAL_DIGITS},{scale})"
        if self.role == "score":
            return "double"
        cause = "and no number type contains both all its digits and the other cells"
        raise self._build_error(example, cause, "Round it to 15 digits")

    def _reject_unparsed(self, date_format: str | None) -> None:
        date_cause = "which may be a date or time, but not in a known form"
        if date_format:
            date_cause = f"which is not a date in the form {date_format!r}"
        for kind, cause, remedy in [
            ("grouped", "whose digits may be grouped", "Give their mark in --thousands"),
            ("local date", date_cause, "Give its --date-format, such as d/M/yyyy or M/d/yyyy"),
            ("accounting negative", "which may be a negative number", "Write it with a leading -"),
            (
                "number with unit",
                "which is not a plain number",
                "Name a currency, percent sign or unit in --units",
            ),
        ]:
            if kind in self.kinds:
                raise self._build_kind_error(kind, cause, remedy)

    def _reject_mixed_kinds(self) -> None:
        kind_groups: dict[str, Iterable[str]] = {
            "numbers": NUMBER_KINDS,
            "dates": _DATE_KINDS,
            "months": ["month"],
            "times without seconds": ["minute"],
            "times with seconds": ["second"],
        }
        group_name, group_kinds = max(
            kind_groups.items(), key=lambda item: self._count_cells(item[1])
        )
        for kind in ["null-like", "text", *sorted(self.kinds)]:
            if kind in self.kinds and kind not in group_kinds:
                remedy = "Correct it, or give it in --null-value if it means missing"
                if group_name == "dates" and kind == "text":
                    remedy += ", or its form in --date-format"
                raise self._build_kind_error(
                    kind, f"among {self._count_cells(group_kinds):,} {group_name}", remedy
                )

    def _reject_ambiguous_marks(self, decimal_marks: set[str]) -> None:
        used_marks = [mark for mark in ".," if self._count_cells([mark, f"ambiguous {mark}"])]
        for mark in used_marks:
            is_only_mark = mark in decimal_marks and mark in self.kinds and len(used_marks) == 1
            if decimal_marks != {mark} and not is_only_mark:
                raise self._build_kind_error(
                    f"ambiguous {mark}" if f"ambiguous {mark}" in self.kinds else mark,
                    f"where {mark!r} may be a decimal mark or may group thousands",
                    f"Write all numbers one way, and give --decimal {mark!r} or "
                    f"--thousands {mark!r}",
                )

    def _reject_leading_zeros(self) -> None:
        for cells in self.kinds.values():
            if example := cells.leading_zero_example:
                cause = "which may be a code, and would lose its leading zeros as a number"
                raise self._build_error(example, cause, "Give --leading-zeros drop for numbers")

    def _count_cells(self, kinds: Iterable[str]) -> int:
        return sum(self.kinds[kind].count for kind in kinds if kind in self.kinds)

    def _build_kind_error(self, kind: str, cause: str, remedy: str) -> SparkimbError:
        return self._build_error(self.kinds[kind].example, cause, remedy)

    def _build_error(self, value: str, cause: str, remedy: str) -> SparkimbError:
        if self.role == "feature":
            remedy += ", or name the column in --categorical-cols"
        return SparkimbError(
            f"Column {self.name!r} contains {quote_value(value)}, {cause}. {remedy}."
        )
