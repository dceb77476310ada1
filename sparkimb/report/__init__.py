"""Plots of results, and the HTML reports that contain them."""

from sparkimb.report.resampling_plots import plot_class_counts, plot_resampling
from sparkimb.report.score_plots import plot_confusion, plot_pr, plot_reliability, plot_roc

__all__ = [
    "plot_class_counts",
    "plot_confusion",
    "plot_pr",
    "plot_reliability",
    "plot_resampling",
    "plot_roc",
]
