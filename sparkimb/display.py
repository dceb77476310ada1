"""Tables and summaries as text and as HTML. User-supplied text is escaped."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def format_text_table(rows: Sequence[Sequence[str]]) -> str:
    """Align the first column to the left and the others to the right."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(label_width), *map(str.rjust, values, widths)])
        for label, *values in rows
    )


def format_tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def format_html_table(
    header: Iterable[str], rows: Iterable[Iterable[str]], line_break: str = ""
) -> str:
    cells = [format_tags("th", header), *(format_tags("td", row) for row in rows)]
    return line_break.join(["<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>"])


def wrap_notebook_html(*parts: str) -> str:
    """Wrap `parts` in a div whose classes stop MathJax from rendering a label such as $x$."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Displayable(ABC):
    """A result that displays the same sections in a terminal and in a notebook."""

    @abstractmethod
    def _build_sections(self) -> "list[list[str] | pd.DataFrame]":
        """Return each section as lines of text or as a table of formatted values."""

    def __repr__(self) -> str:
        texts = (
            "\n".join(section) if isinstance(section, list) else section.to_string()
            for section in self._build_sections()
        )
        return "\n\n".join(filter(None, texts))

    def _repr_html_(self) -> str:
        parts = (
            format_tags("p", section)
            if isinstance(section, list)
            else section.to_html(escape=True, border=0)
            for section in self._build_sections()
        )
        return wrap_notebook_html(*parts)
