"""Plots of a sampler's effect."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from pyspark.sql import DataFrame

from sparkimb.params.functions import public_function
from sparkimb.report.drawing import (
    COLORS,
    GREY,
    abbreviate,
    add_legend,
    prepare_axes,
    select_extreme_classes,
    set_axis_labels,
    set_tick_labels,
)
from sparkimb.report.projection import ProjectionAxis
from sparkimb.report.row_diff import RowDiff, RowDiffSampler
from sparkimb.sampling.result import ResampleReport, ResampleResult

_MAX_BARS = 16
_MAX_TICKS = 20
_VIEWS = {
    "before": ("Before", ("kept", "removed")),
    "after": ("After", ("kept", "new")),
    "both": ("Before and after", ("kept", "new", "removed")),
}
View = Literal["before", "after", "both"]


@public_function
def plot_class_counts(report: ResampleReport | ResampleResult, *, ax: Axes | None = None) -> Axes:
    """Plot each class's row count before and after resampling, as a pair of bars.

    Parameters
    ----------
    report : ResampleReport or ResampleResult
        The result of a sampler. With more than 16 classes, the smallest and largest are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0), (2, 0), (3, 0), (4, 1)], "x int, label int")
    >>> ax = plot_class_counts(RandomOverSampler().resample(df))
    >>> [int(bar.get_width()) for bar in ax.patches]
    [3, 1, 3, 3]
    """
    if isinstance(report, ResampleResult):
        report = report.report
    ax = prepare_axes(ax)
    all_labels = list(report.before)
    labels = [
        all_labels[index]
        for index in select_extreme_classes(list(report.before.values()), _MAX_BARS)
    ]
    entries = []
    bar_series = [("Before", report.before, -0.2, GREY), ("After", report.after, 0.2, COLORS[0])]
    for name, counts, shift, color in bar_series:
        sizes = [counts[label] for label in labels]
        bars = ax.barh(np.arange(len(labels)) + shift, sizes, height=0.38, color=color)
        ax.bar_label(bars, [f"{size:,}" for size in sizes], padding=3, fontsize="small")
        entries.append((bars, name))
    set_tick_labels(ax.yaxis, labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.margins(x=0.18)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    title_suffix = (
        f" (the rarest and largest of {len(all_labels):,})" if len(labels) < len(all_labels) else ""
    )
    set_axis_labels(ax, f"Class counts{title_suffix}", "Rows", abbreviate(report.label_col, 40))
    add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


@public_function
def plot_resampling(
    before: DataFrame,
    after: DataFrame,
    *,
    ax: Axes | None = None,
    label_col: str = "label",
    feature_cols: str | Sequence[str] = ("features",),
    categorical_cols: str | Sequence[str] | None = None,
    scale: Literal["auto", "standard", "none"] = "auto",
    max_points: int = 3000,
    on_missing: Literal["error", "keep", "drop"] = "error",
    seed: int = 0,
    stable_input: bool = False,
    max_broadcast_bytes: int = 64 << 20,
    scratch: str | None = None,
) -> Axes:
    """Draw a scatter plot of a seeded sample of both tables, marking new and removed rows.

    More than two features are projected on two principal components. Rows with a missing value are
    always omitted, so `on_missing` has no effect.

    Parameters
    ----------
    before, after : DataFrame
        The input and the output of a sampler.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    max_points : int, default=3000
        Maximum number of points to draw, from 100 to 50,000.
    {parameters:RowDiffSampler}

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> before = spark.createDataFrame([(1, 0), (2, 0), (3, 1)], "x int, label int")
    >>> ax = plot_resampling(before, before.filter("x > 1"), feature_cols=["x"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['0: 1 kept', '0: 1 removed', '1: 1 kept']
    """
    params = {k: v for k, v in locals().items() if k not in ("before", "after", "ax")}
    return draw_row_diff(RowDiffSampler(**params).run(before, after), ax=ax)


def draw_row_diff(row_diff: RowDiff, view: View = "both", *, ax: Axes | None = None) -> Axes:
    """Draw one view of `row_diff`. All its views have the same axis limits."""
    ax = prepare_axes(ax)
    title, change_types = _VIEWS[view]
    groups = [group for group in row_diff.groups if group.change_type in change_types]
    size = 5.0 if len(row_diff.projection.xy) <= 600 else 3.4
    # Smaller groups are drawn on top.
    layers = sorted(groups, key=lambda group: -group.row_count)
    entries = []
    for group in groups:
        style = _get_marker_style(group.change_type, COLORS[group.color_index], size)
        # Enlarge a small number of crosses, which would be easy to miss.
        if group.change_type == "removed" and len(group.xy) <= 30:
            style |= {"ms": 8, "mew": 1.8, "alpha": 1}
        layer = layers.index(group)
        ax.plot(
            *group.xy.T, zorder=2 + layer / 100, rasterized=True, gid=group.change_type, **style
        )
        handle = Line2D(
            [], [], **_get_marker_style(group.change_type, COLORS[group.color_index], 6)
        )
        handle.set_alpha(1)
        entries.append(
            (handle, f"{abbreviate(group.label)}: {group.row_count:,} {group.change_type}")
        )
    # Pad the legend, so that the two views have axes of equal size.
    if view != "both":
        group_types = [group.change_type for group in row_diff.groups]
        max_entries = len(group_types) - min(group_types.count("new"), group_types.count("removed"))
        entries += [(Line2D([], [], linestyle="none"), "")] * (max_entries - len(entries))
    ax.update_datalim(row_diff.projection.xy)
    ax.autoscale_view()
    x_axis, y_axis = row_diff.projection.axes
    _format_axis(ax.xaxis, x_axis, rotation=30, ha="right")
    _format_axis(ax.yaxis, y_axis)
    set_axis_labels(ax, title, x_axis.title, y_axis.title)
    if entries:
        add_legend(
            ax,
            entries,
            title=abbreviate(row_diff.label_col, 40),
            ncols=2,
            frameon=False,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.3 if x_axis.names else -0.15),
        )
    return ax


def _get_marker_style(change_type: str, color: str, size: float) -> dict[str, Any]:
    """A new row is a ring, so that a duplicate does not hide its original. Changes are darker."""
    markers: dict[str, dict[str, Any]] = {
        "kept": {"marker": "o", "ms": size, "mew": 0.3, "mec": "white", "alpha": 0.85},
        "new": {"marker": "o", "ms": size * 1.6, "mew": 0.5, "mfc": "none", "alpha": 0.6},
        "removed": {"marker": "x", "ms": size * 1.1, "mew": 0.9, "alpha": 0.7},
    }
    shade = color if change_type == "kept" else tuple(0.65 * channel for channel in to_rgb(color))
    return {"linestyle": "none", "color": shade} | markers[change_type]


def _format_axis(axis: Any, projection_axis: ProjectionAxis, **label_style: Any) -> None:
    if projection_axis.names is not None:
        show_labels = len(projection_axis.names) <= _MAX_TICKS
        set_tick_labels(axis, projection_axis.names if show_labels else [], **label_style)
    elif projection_axis.is_time:
        low, high = axis.get_view_interval()
        # Outside the years 1 to 9999, as with a sentinel date, ticks remain day numbers.
        first, last = dates.date2num(np.array(["0002", "9999"], "datetime64[D]"))
        if first < low and high < last:
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
