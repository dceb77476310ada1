"""The HTML report of one model's scores."""

from functools import partial

import pandas as pd

from sparkimb.metrics.scores import Scores
from sparkimb.report.page import Page, format_value
from sparkimb.report.score_plots import plot_confusion, plot_pr, plot_reliability, plot_roc


def build_score_page(scores: Scores, description: str) -> Page:
    page = Page(f"Scores for {scores.label_col}")
    sentences = [description, f"{scores.rows:,} rows."]
    if scores.positive_label is not None:
        sentences.append(f"The positive class is {scores.positive_label}.")
    if scores.threshold is not None:
        sentences.append(f"The threshold is {scores.threshold:g}.")
    page.add_text(" ".join(sentences))
    page.add_notes(scores.notes)
    intervals = {
        key: " to ".join(map(format_value, bounds)) for key, bounds in scores.intervals.items()
    }
    page.add_table(
        ["score", "value", f"{100 * scores.confidence:g}% interval"],
        [(key, value, intervals.get(key, "")) for key, value in scores.items()],
    )

    page.add_heading("Plots")
    size = (5.3, 4.2) if len(scores.labels) <= 5 else (8.5, 6.5)
    page.add_figure("Confusion matrix", partial(plot_confusion, scores), size)
    if scores.has_curves:
        page.add_figure("Precision and recall", partial(plot_pr, scores))
        page.add_figure("ROC curve", partial(plot_roc, scores))
        if len(scores.reliability()):  # Only probabilities have bins.
            page.add_figure("Reliability", partial(plot_reliability, scores))

    page.add_heading("By class")
    means = scores.averages.rename(index="{} mean".format)
    table = pd.concat([scores.per_class.rename(index=str), means]).astype(object)
    for count_column in table.columns.difference(means.columns):
        table[count_column] = [_format_count(weight) for weight in table[count_column]]
    if len(scores.labels) <= 6:
        page.add_dataframe(table.T, "score")
    else:
        page.add_dataframe(table.iloc[:-2], "class")
        page.add_dataframe(means, "mean")
    return page


def _format_count(weight: float) -> str:
    return "" if pd.isna(weight) else f"{round(weight, 4):,.12g}"
