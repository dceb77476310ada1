"""A self-contained HTML page of tables, notes and figures. All text is escaped."""

import base64
import io
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from sparkimb.display import format_html_table, format_tags

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 1040px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: .2rem } h2 { margin-top: 2rem; border-bottom: 1px solid #d8dde3 }
p { color: #57606a; margin: .4rem 0 } .table { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #eceef1 }
th:first-child, td:first-child { text-align: left } th { background: #f4f6f8 }
td { white-space: pre } img { max-width: 100%; vertical-align: top; margin: .5rem 0 }
"""
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Page:
    """Add the elements in reading order, then render the page."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts = [format_tags("h1", [title])]

    def add_heading(self, text: str) -> None:
        self._parts.append(format_tags("h2", [text]))

    def add_text(self, text: str) -> None:
        self._parts.append(format_tags("p", [text]))

    def add_notes(self, notes: Iterable[str]) -> None:
        if items := format_tags("li", notes):
            self._parts.append(f"<ul>{items}</ul>")

    def add_table(
        self, header: Sequence[object], rows: Iterable[Sequence[object]], max_rows: int = 200
    ) -> None:
        """Add a table. Numbers are formatted, so pass labels as strings. Truncation is noted."""
        rows = list(rows)
        cells = (map(format_value, row) for row in rows[:max_rows])
        table = format_html_table(map(str, header), cells, line_break="\n")
        self._parts.append(f'<div class="table">{table}</div>')
        if len(rows) > max_rows:
            self.add_text(f"The first {max_rows:,} of {len(rows):,} rows.")

    def add_dataframe(self, table: pd.DataFrame, index_name: str) -> None:
        """Add a pandas DataFrame, with its index as a first text column named `index_name`."""
        rows = table.itertuples(name=None)
        self.add_table(
            [index_name, *table.columns], [(str(name), *values) for name, *values in rows]
        )

    def add_figure(
        self, description: str, draw: Callable[..., object], size: tuple[float, float] = (5.3, 4.2)
    ) -> None:
        """Add the figure that `draw(ax=...)` draws. Two of the default size fit side by side."""
        figure, svg = Figure(figsize=size, layout="constrained"), io.BytesIO()
        # The browser renders the text, since it has fonts for scripts that matplotlib lacks.
        rc_params = {"svg.fonttype": "none", "svg.hashsalt": "sparkimb", "svg.image_inline": True}
        with matplotlib.rc_context(rc_params), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            draw(ax=figure.subplots())
            figure.savefig(svg, format="svg", dpi=170, metadata={"Date": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(description)}" src="{source}">')

    def render_html(self) -> str:
        head = [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
            f"{format_tags('title', [self._title])}<style>{_STYLE}</style></head><body>",
        ]
        return "\n".join([*head, *self._parts, "</body></html>\n"])


def format_value(value: object) -> str:
    """Format `value` for a table cell."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return f"{value:.3g}" if 0 < abs(float(value)) < 0.001 else f"{value:,.4f}"
