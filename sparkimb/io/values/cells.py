"""Classifying text cells by kind, and the statistics of each kind."""

import re
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkimb.io.values.params import ValueParams
from sparkimb.io.values.time_units import UNIT_PATTERNS

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_MONTH_PREFIX = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\p{L}*\.?"
_MONTH_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_DIGITS = r"[.,]?\p{Nd}[\p{Nd}.,_'’\h]*"  # noqa: RUF001
#: A cell has the first kind that it matches. An ambiguous mark may also separate thousands.
NUMBER_KINDS = {
    "integer": r"[+-]?\d+",
    "ambiguous .": r"[+-]?[1-9]\d{0,2}\.\d{3}",
    "ambiguous ,": r"[+-]?[1-9]\d{0,2},\d{3}",
    ".": r"[+-]?(\d+\.\d*|\.\d+)(e[+-]?\d+)?",
    ",": r"[+-]?(\d+,\d*|,\d+)(e[+-]?\d+)?",
    "float": r"[+-]?(\d+e[+-]?\d+|inf|infinity)|nan",
}
ISO_KINDS = {"timestamp": _DATE + _TIME + _ZONE, "timestamp_ntz": _DATE + _TIME, "date": _DATE}
#: Numbers and dates that need a setting.
UNPARSED_KINDS = {
    "grouped": r"[+-]?\d{1,3}([.,'’\h]\d{2,3})*[.,'’\h]\d{3}([.,]\d*)?",  # noqa: RUF001
    "local date": (
        rf"(\d{{1,4}}[/.-]\d\d?[/.-]\d{{1,4}}|\d\d?/\d\d?"
        rf"|\d\d?\.?[ /-]?{_MONTH_PREFIX}[ ,/-]*\d{{2,4}}"
        rf"|{_MONTH_PREFIX}[ /-]\d\d?[ ,/-]+\d{{2,4}})([T ,].*)?"
        rf"|\d\d?[/-](19|20)\d\d|(19|20)\d\d/\d\d?|{_MONTH_NAME}[ ,/'-]+\d{{2,4}}"
        rf"|\d\d?(:\d\d){{1,2}}\h*([ap]\.?m\.?|Z)|\d\d:\d\d:\d\d{_ZONE}"
    ),
    "accounting negative": rf"\({_DIGITS}\)|{_DIGITS}-",
    "number with unit": (
        rf"[(<>~'+\p{{Pd}}]?\h*(\p{{L}}{{0,2}}[\p{{Sc}}%]|(?-i:[A-Z]{{3}})\h)?\h*-?{_DIGITS}"
        r"[^\p{Nd}]{0,10}"
    ),
}
#: Text that often stands for a missing value. It never does unless --null-value says so.
NULL_LIKE = r"#(n/a|[a-z/0]+[!?]|#*)|n/?a|nan|null|\\n|[-?.]"


@dataclass(frozen=True)
class CellStats:
    """The cells of one kind in one column."""

    count: int
    example: str
    max_integer_digits: int
    max_fraction_digits: int
    #: A number that a double would round.
    precision_loss_example: str | None
    leading_zero_example: str | None
    #: Whether a number has an exponent, or is NaN or infinite.
    has_floats: bool


def trim_cell(cell: Column, params: ValueParams) -> Column:
    """Strip the spaces around `cell`. An empty cell or a --null-value becomes null."""
    text = F.btrim(cell, F.lit(" \t\r\n\xa0\u202f"))
    return F.when(~text.isin("", *params.get_value(params.null_value) or []), text)


def normalize_cell(cell: Column, params: ValueParams) -> Column:
    """Trim `cell` and, if it is a number, strip the --units and --thousands from it."""
    text = F.replace(trim_cell(cell, params), F.lit("\N{MINUS SIGN}"), F.lit("-"))
    if units := params.get_value(params.units):
        unit = "|".join(map(re.escape, sorted(units, key=len, reverse=True)))
        pattern = rf"^([+-]?)(?:{unit})?\h*(-?{_DIGITS}?)\h*(?:{unit})?$"
        text = F.regexp_replace(text, pattern, "$1$2")
    if thousands := params.get_value(params.thousands):
        mark = {" ": r"\h", "'": "['’]"}.get(thousands, re.escape(thousands))  # noqa: RUF001
        is_grouped = text.rlike(
            rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}((?!{mark})[.,]\d*)?$"
        )
        text = F.when(is_grouped, F.regexp_replace(text, mark, "")).otherwise(text)
    return text


def classify_cells(name: str, date_format: str | None) -> Column:
    """Return the kind of each cell in the column `name`, which is normalized and not null."""

    def matches(pattern: str) -> Column:
        return F.col(name).rlike(rf"(?i)^(?:{pattern})\z")

    tests = {kind: matches(pattern) for kind, pattern in NUMBER_KINDS.items()}
    if date_format:
        tests["formatted"] = F.try_to_timestamp(F.col(name), F.lit(date_format)).isNotNull()
    for kind, pattern in ISO_KINDS.items():  # The pattern alone would accept 2024-13-45.
        tests[kind] = matches(pattern) & F.expr(f"try_cast({name} AS {kind})").isNotNull()
    other_kinds = UNIT_PATTERNS | UNPARSED_KINDS | {"null-like": NULL_LIKE}
    tests |= {kind: matches(pattern) for kind, pattern in other_kinds.items()}
    result = F.when(F.lit(False), None)
    for kind, test in tests.items():
        result = result.when(test, kind)
    return result.otherwise("text")


def aggregate_cells(name: str) -> list[Column]:
    """Return the aggregates of the column `name`, in the order of the fields of `CellStats`."""
    cell = F.col(name)
    number = f"replace({name}, ',', '.')"
    is_float = F.lower(cell).contains("e") | F.lower(cell).contains("n")
    integer_digits = F.length(F.expr(f"ltrim('+-0', substring_index({number}, '.', 1))"))
    point_index = F.instr(F.expr(number), ".")
    fraction_digits = F.when(point_index > 0, F.length(cell) - point_index).otherwise(0)
    # Up to 17 digits are a double printed in full. Large integer parts are ids or amounts.
    significant_digits = F.length(F.expr(f"btrim(translate({name}, '+-.,', ''), '0')"))
    exact = "try_cast({} AS decimal(38,4))"
    loses_precision = F.expr(
        f"{exact.format(number)} != {exact.format(f'try_cast({number} AS double)')}"
    )
    is_too_precise = (significant_digits > 17) | ((integer_digits > 14) & loses_precision)
    return [
        F.count(cell),
        F.min(cell),
        F.max(integer_digits),
        F.max(fraction_digits),
        F.min(F.when((F.length(cell) > 15) & ~is_float & is_too_precise, cell)),
        F.min(F.when(cell.startswith("0") & F.substring(cell, 2, 1).between("0", "9"), cell)),
        F.max(is_float),
    ]
