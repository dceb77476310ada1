"""Plots of a model's scores."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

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

if TYPE_CHECKING:
    from sparkimb.metrics.scores import Scores

_MAX_CLASSES = 12


@public_function
def plot_pr(scores: "Scores", *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the precision-recall curve, with the no-skill precision as a baseline.

    Parameters
    ----------
    scores : Scores
        The result of `evaluate`. It must have been computed from a score column.
    name : str, optional
        The model's name in the legend, for drawing several models on the same axes.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.9), (0, 0.8), (1, 0.7), (0, 0.2)], "label int, p double")
    >>> scores = evaluate(df, score_col="p", positive_label=1)
    >>> ax = plot_pr(scores, name="model")
    >>> ax.get_legend().get_texts()[-1].get_text()
    'model: average precision 0.833'
    """
    curve = scores.pr_curve()
    # Each precision extends back to the previous recall, as in average precision.
    recall = np.r_[0, curve["recall"]]
    precision = np.r_[curve["precision"][:1], curve["precision"]]
    rate = scores.positive_rate
    ax = _prepare_unit_axes(ax, scores, "Precision and recall", "Recall", "Precision")
    _draw_baseline(ax, [rate, rate], f"No skill ({rate:.3g})")
    caption = f"average precision {scores['average_precision']:.3f}"
    return _draw_curve(ax, recall, precision, name, caption, drawstyle="steps-pre")


@public_function
def plot_roc(scores: "Scores", *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve: the true positive rate against the false positive rate.

    Parameters
    ----------
    scores : Scores
        The result of `evaluate`. It must have been computed from a score column.
    name : str, optional
        The model's name in the legend, for drawing several models on the same axes.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.9), (0, 0.8), (1, 0.7), (0, 0.2)], "label int, p double")
    >>> scores = evaluate(df, score_col="p", positive_label=1)
    >>> ax = plot_roc(scores, name="model")
    >>> ax.get_legend().get_texts()[-1].get_text()
    'model: ROC AUC 0.750'
    """
    curve = scores.roc_curve()
    ax = _prepare_unit_axes(ax, scores, "ROC", "False positive rate", "True positive rate")
    _draw_baseline(ax, [0, 1], "No skill")
    caption = f"ROC AUC {scores['roc_auc']:.3f}"
    return _draw_curve(ax, np.r_[0, curve["fpr"]], np.r_[0, curve["tpr"]], name, caption)


@public_function
def plot_reliability(scores: "Scores", *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the reliability (calibration) curve: the fraction of positives in each score bin.

    Parameters
    ----------
    scores : Scores
        The result of `evaluate`. The score column must hold probabilities.
    name : str, optional
        The model's name in the legend, for drawing several models on the same axes.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.9), (0, 0.8), (1, 0.7), (0, 0.2)], "label int, p double")
    >>> scores = evaluate(df, score_col="p", positive_label=1)
    >>> ax = plot_reliability(scores, name="model")
    >>> ax.get_legend().get_texts()[-1].get_text()
    'model: Brier score 0.195'
    """
    bins = scores.reliability()
    ax = _prepare_unit_axes(ax, scores, "Reliability", "Mean score", "Fraction of positives")
    _draw_baseline(ax, [0, 1], "Calibrated")
    caption = f"Brier score {scores['brier']:.3g}"
    return _draw_curve(
        ax, bins["mean_score"], bins["positive_rate"], name, caption, marker="o", ms=4
    )


@public_function
def plot_confusion(scores: "Scores", *, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, shaded by fraction of the true class so that rare classes show.

    Parameters
    ----------
    scores : Scores
        The result of `evaluate`. With more than 12 classes, the smallest and largest are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.9), (0, 0.8), (1, 0.7), (0, 0.2)], "label int, p double")
    >>> scores = evaluate(df, score_col="p", positive_label=1)
    >>> [text.get_text().split()[0] for text in plot_confusion(scores).texts]
    ['1', '1', '0', '2']
    """
    ax = prepare_axes(ax)
    totals = scores.confusion.sum(axis=1)
    shown_classes = select_extreme_classes(totals.tolist(), _MAX_CLASSES)
    counts = scores.confusion[np.ix_(shown_classes, shown_classes)]
    row_fractions = counts / np.where(totals > 0, totals, 1)[shown_classes, None]
    edges = np.arange(len(shown_classes) + 1) - 0.5
    ax.pcolormesh(edges, edges, row_fractions, cmap="Blues", vmin=0, vmax=1)
    ax.set_ylim(edges[-1], edges[0])
    has_few_classes = len(shown_classes) <= 5
    for (row, column), count in np.ndenumerate(counts):
        text = f"{count:,.0f}" if count >= 100 or count == int(count) else f"{count:.3g}"
        ax.text(
            column,
            row,
            f"{text}\n{row_fractions[row, column]:.1%}" if has_few_classes else text,
            ha="center",
            va="center",
            fontsize="medium" if has_few_classes else "xx-small",
            color="white" if row_fractions[row, column] > 0.6 else "black",
        )
    labels = [scores.labels[index] for index in shown_classes]
    rotate_labels = sum(len(abbreviate(label)) + 2 for label in labels) > 36
    set_tick_labels(ax.xaxis, labels, **({"rotation": 40, "ha": "right"} if rotate_labels else {}))
    set_tick_labels(ax.yaxis, labels)
    title_suffix = (
        f" ({len(shown_classes)} of {len(totals):,} classes)"
        if len(shown_classes) < len(totals)
        else ""
    )
    set_axis_labels(
        ax,
        f"Confusion matrix{title_suffix}",
        "Predicted",
        f"True {abbreviate(scores.label_col, 36)}",
    )
    return ax


def _prepare_unit_axes(
    ax: Axes | None, scores: "Scores", title: str, x_label: str, y_label: str
) -> Axes:
    ax = prepare_axes(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.grid(color="#eceef1")
    set_axis_labels(
        ax, f"{title} (positive: {abbreviate(scores.positive_label, 16)})", x_label, y_label
    )
    return ax


def _draw_baseline(ax: Axes, y_endpoints: list[float], caption: str) -> None:
    if caption not in [line.get_label() for line in ax.lines]:
        ax.plot([0, 1], y_endpoints, "--", color=GREY, linewidth=1, label=caption, gid="baseline")


def _draw_curve(ax: Axes, x: Any, y: Any, name: str | None, caption: str, **style: Any) -> Axes:
    """Add a curve, in the next color if the axes already have curves of other models."""
    color = COLORS[sum(line.get_gid() == "curve" for line in ax.lines) % len(COLORS)]
    label = f"{abbreviate(name)}: {caption}" if name else caption[0].upper() + caption[1:]
    ax.plot(np.asarray(x), np.asarray(y), color=color, label=label, gid="curve", **style)
    legend_lines = [line for line in ax.lines if line.get_gid() in ("curve", "baseline")]
    add_legend(ax, [(line, str(line.get_label())) for line in legend_lines], loc="best")
    return ax
