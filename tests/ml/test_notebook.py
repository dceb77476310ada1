import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "train_and_tune.py"


def make_taxi_trips(row_count):
    """Mimic Databricks' sample table. Duration grows with distance, and one distance is NaN."""
    rng = np.random.default_rng(0)
    miles = rng.lognormal(0.8, 0.8, row_count)
    start = pd.Timestamp("2016-01-01") + pd.to_timedelta(rng.integers(0, 40_000, row_count), "min")
    end = start + pd.to_timedelta((5 * miles * rng.lognormal(0, 0.3, row_count)).round(), "min")
    timestamps = {"tpep_pickup_datetime": start, "tpep_dropoff_datetime": end}
    return pd.DataFrame(timestamps | {"trip_distance": np.r_[np.nan, miles[1:]]})


def test_the_notebook_tunes_saves_and_evaluates_a_model(spark, tmp_path, monkeypatch):
    spark.createDataFrame(make_taxi_trips(1201)).createOrReplaceTempView("taxi_trips")
    widget_values = {"table": "taxi_trips", "model_dir": str(tmp_path), "n_folds": "2"}
    widgets = SimpleNamespace(text=widget_values.setdefault, get=widget_values.get)
    runtime = SimpleNamespace(spark=spark, dbutils=SimpleNamespace(widgets=widgets), display=print)
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)

    namespace = runpy.run_path(str(NOTEBOOK))

    assert NOTEBOOK.read_text().startswith("# Databricks notebook source\n")
    assert [str(directory) for directory in tmp_path.iterdir()] == [namespace["path"]]
    assert (
        namespace["model"].stages[-1].threshold == namespace["tuned"].bestModel.stages[-1].threshold
    )
    assert min(namespace["tuned"].avgMetrics) > 0.5  # A random classifier scores under 0.1.
    scores = namespace["scores"]
    assert scores.rows == 300
    assert scores["f2"] > 0.5
    assert scores["brier_skill"] > 0.3
