"""Shared plotting helpers: colors, and drawing of user-supplied text without markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes

COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#7f3c8d", "#8c564b", "#a5aa00", "#333333"),
)
GREY = "#8a9099"
#: Text properties that disable math parsing, so that `$x$` is drawn literally.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def prepare_axes(ax: Axes | None) -> Axes:
    """Style and return `ax`, or the axes of a new pyplot figure, which a notebook displays."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def abbreviate(value: object, max_length: int = 24) -> str:
    """Format `value` as one short line. The middle is elided, as names often differ at an end."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value)) or '""'
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
    )


def set_axis_labels(ax: Axes, title: str, x_label: str, y_label: str) -> None:
    ax.set_title(title, **LITERAL_TEXT)
    ax.set_xlabel(x_label, **LITERAL_TEXT)
    ax.set_ylabel(y_label, **LITERAL_TEXT)


def set_tick_labels(axis: Any, labels: Iterable[object], **style: Any) -> None:
    """Put ticks at 0, 1, 2, ... with these `labels`."""
    texts = [abbreviate(label) for label in labels]
    axis.set_ticks(range(len(texts)), texts, **LITERAL_TEXT, **style)


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], **style: Any) -> None:
    # Matplotlib omits a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(
        [handle for handle, _ in entries], ["-"] * len(entries), fontsize="small", **style
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL_TEXT)
    legend.get_title().set(fontsize="small", **LITERAL_TEXT)


def select_extreme_classes(class_counts: Sequence[float], max_classes: int) -> list[int]:
    """Return the ascending indices of up to `max_classes` classes: the smallest and the largest."""
    by_size = sorted(range(len(class_counts)), key=class_counts.__getitem__)
    if len(by_size) > max_classes:
        by_size = by_size[: max_classes // 2] + by_size[max_classes // 2 - max_classes :]
    return sorted(by_size)
