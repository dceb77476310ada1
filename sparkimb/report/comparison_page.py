"""The HTML report of a comparison of methods for handling imbalance."""

from functools import partial
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from sparkimb.report.drawing import (
    COLORS,
    GREY,
    add_legend,
    prepare_axes,
    set_axis_labels,
    set_tick_labels,
)
from sparkimb.report.page import Page

if TYPE_CHECKING:
    from sparkimb.model_selection.comparison import Comparison

_SIGNIFICANCE_COLORS = {"better": COLORS[0], "within noise": GREY, "worse": COLORS[5]}


def build_comparison_page(comparison: "Comparison", description: str) -> Page:
    page = Page(f"What helps with {comparison.label_col}")
    page.add_text(" ".join([description, *comparison.heading]))
    page.add_heading("Verdict")
    page.add_text(comparison.verdict)
    page.add_notes(comparison.notes)
    page.add_dataframe(comparison.table, "entry")
    page.add_text(
        "Gain is the mean difference from the baseline ('nothing') on the same folds; positive is "
        "better. Corrected is the Brier score after correcting the shift in class priors. Rows and "
        "seconds are for training on one fold."
    )
    size = (5.3, 1.7 + 0.36 * len(comparison))
    page.add_figure("Each fold's score", partial(_draw_folds, comparison), size)
    if len(comparison) > 1:
        page.add_figure("Gain over doing nothing", partial(_draw_gains, comparison), size)
    page.add_heading("By fold")
    header = ["entry", *(f"fold {fold + 1}" for fold in range(comparison.n_folds))]
    page.add_table(header, [(name, *candidate.scores) for name, candidate in comparison.items()])
    return page


def _label_candidate_rows(comparison: "Comparison", ax: Axes, title: str, x_label: str) -> None:
    set_tick_labels(prepare_axes(ax).yaxis, comparison)
    ax.set_ylim(len(comparison) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    set_axis_labels(ax, title, x_label, "")


def _draw_folds(comparison: "Comparison", ax: Axes) -> None:
    for row, candidate in enumerate(comparison.values()):
        ax.plot(candidate.scores, [row] * len(candidate.scores), "o", color=COLORS[0], alpha=0.4)
        ax.plot(candidate.mean, row, "|", color="black", markersize=16)
    _label_candidate_rows(comparison, ax, "Each fold, and the mean", comparison.metric)


def _draw_gains(comparison: "Comparison", ax: Axes) -> None:
    ax.axvline(0, color="black", linewidth=0.8)
    handles = {}
    for row, name in list(enumerate(comparison))[1:]:
        gain = comparison.gain(name)
        color = _SIGNIFICANCE_COLORS[gain.judgement]
        bar = ax.errorbar(gain.mean, row, xerr=gain.margin, fmt="o", color=color, capsize=3)
        handles[gain.judgement] = bar[0]
    _label_candidate_rows(
        comparison, ax, "Gain over doing nothing, and its noise", comparison.metric
    )
    entries = [(handle, significance) for significance, handle in handles.items()]
    add_legend(ax, entries, loc="upper center", ncols=3, frameon=True, columnspacing=1)
