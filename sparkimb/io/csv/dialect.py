"""Detecting a CSV file's separator, header and preamble from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from sparkimb.errors import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.messages import quote_value

ENCODING_REMEDY = "Give its --encoding, such as windows-1252 or utf-16."
_SEPARATORS = ",;\t|"
_QUOTED_CELL = re.compile(r'(?<![^,;\t| \r\n])"[^"]*(?:""[^"]*)*"')
_NUMBER = re.compile(r"\s*[+-]?[\d.,]+\s*")

Row = list[str]


@dataclass(frozen=True)
class CsvDialect:
    sep: str
    has_space_after_sep: bool
    has_cr_line_ends: bool
    #: The skipped rows that are not empty.
    preamble_rows: list[Row]
    header: Row
    #: A name for each column, or "" if it has none.
    names: list[str]


def detect_dialect(text: str, file: str, params: CsvParams, label_col: str | None) -> CsvDialect:
    """Return the dialect of a `file` that begins with `text`. Raise on an ambiguous header."""
    sep, skip_rows = params.get_value(params.sep), params.get_value(params.skip_rows)
    sep = "\t" if sep in ("tab", r"\t") else sep
    col_names = params.get_value(params.col_names) or {}
    if label_col and not params.isSet("skip_rows") and label_col not in col_names.values():
        skip_rows = _find_header_index(text, sep or _SEPARATORS, label_col)
    lines = re.split(r"\r\n?|\n", _QUOTED_CELL.sub("x", text))
    lines = [line for line in lines[skip_rows:] if line.strip(_SEPARATORS + " ")] or lines
    sep = sep or _sniff_separator(lines)
    has_space = 0 < lines[0].count(sep) == lines[0].count(sep + " ")
    rows = _parse_rows(text, sep, skip_spaces=has_space)
    preamble = [row for index, row in rows.items() if index < skip_rows]
    table = {index: row for index, row in rows.items() if index >= skip_rows}
    if not table:
        suffix = f" below --skip-rows {skip_rows}" if skip_rows else ""
        raise SparkimbError(f"The input {file} is empty{suffix}.")
    header = next(iter(table.values()))
    names = _apply_col_names(header, col_names)
    _reject_non_header(names, table, sep, file)
    _reject_duplicate_names(names, file)
    return CsvDialect(sep, has_space, "\r" in text and "\n" not in text, preamble, header, names)


def _parse_rows(text: str, sep: str, *, skip_spaces: bool) -> dict[int, Row]:
    """Return the rows that are not empty, by index."""
    rows: list[Row] = []
    with suppress(csv.Error):  # An oversized field only truncates the sample.
        stream = io.StringIO(text, newline="")
        rows.extend(csv.reader(stream, delimiter=sep, skipinitialspace=skip_spaces))
    return {index: row for index, row in enumerate(rows) if "".join(row).strip()}


def _find_header_index(text: str, separators: str, label_col: str) -> int:
    """Return the index of the first row that contains `label_col`, or 0 if that row may be data."""
    candidates = [
        (index, rows)
        for rows in (_parse_rows(text, sep, skip_spaces=sep != " ") for sep in separators)
        for index, row in rows.items()
        if label_col.lower() in (cell.strip().lower() for cell in row)
    ]
    if not candidates:
        return 0
    index, rows = min(candidates, key=lambda candidate: candidate[0])
    cell_counts = {i: sum(bool(cell.strip()) for cell in row) for i, row in rows.items()}
    numeric_indices = {i for i, row in rows.items() if any(map(_NUMBER.fullmatch, row))}
    is_widest = all(cell_counts[i] < cell_counts[index] for i in rows if i < index)
    precedes_numbers = min(numeric_indices, default=0) > index
    return index if index not in numeric_indices and (is_widest or precedes_numbers) else 0


def _sniff_separator(lines: list[str]) -> str:
    # Decimal commas can be as regular as separators, but a header has none.
    allowed = "".join(sep for sep in _SEPARATORS if sep in lines[0]) or _SEPARATORS
    # Ragged rows or a title make the Sniffer fail; one line is enough to report them.
    for sample in (lines, lines[:1], lines[-1:]):
        with suppress(csv.Error):
            simplified = re.sub(f"[^{_SEPARATORS}\n]+", "x", "\n".join(sample))
            return csv.Sniffer().sniff(simplified, allowed).delimiter
    return ","


def _apply_col_names(header: Row, col_names: Mapping[str, str]) -> list[str]:
    names = [cell.strip() for cell in header]
    for position, name in col_names.items():
        if not 1 <= int(position) <= len(names):
            raise SparkimbError(
                f"--col-names names column {position}, but the header has 1 to {len(names)}."
            )
        names[int(position) - 1] = name
    return names


def _reject_non_header(names: list[str], table: dict[int, Row], sep: str, file: str) -> None:
    """Reject a first row that is not text, or that names fewer columns than a later row could."""
    header_index, *later_indices = table
    start = f"{file} begins with {quote_value(sep.join(table[header_index]))}"
    if "\0" in "".join(names):
        raise SparkimbError(f"{start}, which is not a row of names. {ENCODING_REMEDY}")
    if all(_NUMBER.fullmatch(name) for name in names) and len(set(names)) < len(names):
        raise SparkimbError(f"{start}, not a header. Add a row of names.")
    if not later_indices:
        return
    ((column_count, _),) = Counter(len(table[index]) for index in later_indices).most_common(1)
    used_columns = {
        i for row in table.values() for i, cell in enumerate(row[:column_count]) if cell.strip()
    }
    if all(i < len(names) and names[i] for i in used_columns):
        return
    for index in later_indices[:20]:
        row = table[index]
        if len(row) == column_count and all(row[i].strip() for i in used_columns):
            if any(map(_NUMBER.fullmatch, row)):
                return
            raise SparkimbError(
                f"{start}, which does not name every column. If it is a title and the header is "
                f"{quote_value(sep.join(row))}, give --skip-rows {index}. If it is the header, "
                "check --sep, or name the rest with --col-names."
            )


def _reject_duplicate_names(names: list[str], file: str) -> None:
    positions: dict[str, int] = {}
    for position, name in enumerate(names, start=1):
        if name and (first_position := positions.setdefault(name.lower(), position)) != position:
            raise SparkimbError(
                f"Columns {first_position} and {position} of {file} are both named "
                f"{quote_value(name)}. Rename one with --col-names {position}=NAME, or give "
                "--skip-rows if that row is not the header."
            )
