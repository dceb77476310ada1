"""Draw docs/images/METHOD.png: what each sampler does to one small table.

python scripts/draw_samplers.py
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from pyspark.sql import SparkSession

from sparkimb import RandomOverSampler
from sparkimb.report.resampling_plots import draw_row_diff
from sparkimb.report.row_diff import RowDiffSampler
from sparkimb.sampling.registry import get_sampler_classes

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"


def generate_rows() -> list[tuple[float, float, str]]:
    """Return 200 majority rows and 25 minority rows from two overlapping Gaussians."""
    rng = np.random.default_rng(3)
    majority = rng.normal([0, 0], [1.2, 1.0], (200, 2)).tolist()
    minority = rng.normal([2.0, 1.2], [0.9, 0.8], (25, 2)).tolist()
    return [(x, y, "common") for x, y in majority] + [(x, y, "rare") for x, y in minority]


def main() -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[2]").config("spark.sql.shuffle.partitions", 2)
    spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    before = spark.createDataFrame(generate_rows(), "x double, y double, label string")
    params = {"feature_cols": ["x", "y"], "stable_input": True}
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    samplers = {
        method: (sampler_class.__name__, sampler_class())
        for method, sampler_class in get_sampler_classes().items()
    }
    samplers["shrinkage"] = "RandomOverSampler(shrinkage=1)", RandomOverSampler(shrinkage=1)
    for method, (title, sampler) in samplers.items():
        row_diff = RowDiffSampler(feature_cols=["x", "y"]).run(
            before, sampler.setParams(**params).transform(before)
        )
        figure = Figure(figsize=(8.4, 4.2), layout="constrained")
        figure.suptitle(title, fontweight="bold")
        for view, ax in zip(("before", "after"), figure.subplots(1, 2), strict=True):
            draw_row_diff(row_diff, view, ax=ax)
        path = IMAGE_DIRECTORY / f"{method}.png"
        figure.savefig(path, dpi=100)
        # A palette makes the file much smaller.
        Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    main()
