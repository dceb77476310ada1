"""The k-distance plot, for choosing DBSCAN's `eps`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from pyspark.sql import DataFrame

from sparkimb.outliers.dbscan import DBSCANOutliers
from sparkimb.params.functions import public_function
from sparkimb.report.drawing import COLORS, GREY, add_legend, prepare_axes, set_axis_labels


@public_function
def plot_k_distance(
    df: DataFrame,
    *,
    ax: Axes | None = None,
    eps: float | None = None,
    min_samples: int = 5,
    feature_cols: str | Sequence[str] = ("features",),
    categorical_cols: str | Sequence[str] | None = None,
    scale: Literal["auto", "standard", "none"] = "auto",
    on_missing: Literal["error", "keep", "drop"] = "error",
    seed: int = 0,
    stable_input: bool = False,
    max_broadcast_bytes: int = 64 << 20,
    scratch: str | None = None,
    role_col: str = "dbscan_role",
    outlier_col: str = "is_outlier",
) -> Axes:
    """Plot `eps` against the fraction of rows that it makes core rows in `DBSCANOutliers`.

    Choose `eps` at the elbow of the curve. If `eps` is given, a horizontal line marks it.
    `role_col` and `outlier_col` have no effect on the plot.

    Parameters
    ----------
    df : DataFrame
        The rows. The curve is computed for a random sample of up to 2,000.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    {parameters:DBSCANOutliers}

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> df = spark.createDataFrame([(0.0,), (1.0,), (2.0,), (9.0,)], "x double")
    >>> ax = plot_k_distance(df, feature_cols=["x"], scale="none", min_samples=2)
    >>> ax.lines[0].get_ydata().tolist()
    [1.0, 1.0, 1.0, 7.0]
    """
    params = {name: value for name, value in locals().items() if name not in ("df", "ax")}
    if eps is None:
        del params["eps"]
    dbscan = DBSCANOutliers(**params)
    distances = dbscan.k_distances(df)
    ax = prepare_axes(ax)
    ax.plot(np.arange(1, len(distances) + 1) / len(distances), distances, color=COLORS[0])
    title = f"k-distance, min_samples={dbscan.get_value(dbscan.min_samples)}"
    set_axis_labels(ax, title, "Fraction of rows that are core", "eps")
    ax.set_xlim(0, 1.01)
    if eps is not None:
        eps = dbscan.get_value(dbscan.eps)
        line = ax.axhline(eps, color=GREY, linestyle="--")
        add_legend(
            ax, [(line, f"eps={eps:g}: {np.mean(distances <= eps):.1%} core")], loc="upper left"
        )
    return ax
