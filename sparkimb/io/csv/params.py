"""The Params that resolve an ambiguous CSV layout."""

from typing import Literal

from sparkimb.io.values.params import ValueParams
from sparkimb.params.typed import TypedParam

SAMPLE_LINE_COUNT = 200


def _is_encoding(name: str) -> bool:
    try:
        "".encode(name)
    except LookupError:
        return False
    return True


class CsvParams(ValueParams):
    sep: TypedParam[str | None] = TypedParam(
        default=None,
        doc="A CSV's separator: one character, or 'tab'. By default it is detected from the file.",
        constraint=(
            "one character or 'tab'",
            lambda sep: sep in ("tab", r"\t") or (len(sep) == 1 and sep not in '"\r\n\\'),
        ),
    )
    encoding: TypedParam[str] = TypedParam(
        default="utf-8",
        doc="A CSV's encoding, such as windows-1252 or utf-16.",
        constraint=("the name of a text encoding", _is_encoding),
    )
    skip_rows: TypedParam[int] = TypedParam(
        default=0,
        doc="The number of rows above a CSV's header, empty ones included. Unless it is given, "
        "a title above the row that names the label column is skipped.",
        constraint=(
            f"from 0 to {SAMPLE_LINE_COUNT // 2}",
            lambda rows: 0 <= rows <= SAMPLE_LINE_COUNT // 2,
        ),
    )
    totals: TypedParam[Literal["check", "keep", "drop"]] = TypedParam(
        default="check",
        doc="For a CSV's rows whose first cell is 'Total': reject a lone one at the end, keep "
        "them as data, or drop them.",
    )
    col_names: TypedParam[dict[str, str] | None] = TypedParam(
        default=None,
        doc="Names for a CSV's unnamed or repeated columns, by position from 1: 1=row,7=total.",
        constraint=(
            "positions with names, such as 1=row",
            lambda names: all(map(str.isdecimal, names)),
        ),
    )
