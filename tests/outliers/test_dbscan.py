"""DBSCANOutliers marks rows as scikit-learn does."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

from sparkimb import (
    DBSCANOutliers,
    SparkimbError,
    SparkimbWarning,
    plot_k_distance,
    release_scratch,
)
from tests.sampling.support import SyntheticDataset, make_1d_dataframe, make_dataframe

#: On a grid, many pairs lie at exactly eps.
GRID = SyntheticDataset(n_features=2, levels=16, sizes=(130, 40))
WIDE = SyntheticDataset(n_features=12, levels=4, sizes=(500, 100))


def compute_expected_roles(points, eps, min_samples):
    result = DBSCAN(eps=eps, min_samples=min_samples, algorithm="kd_tree").fit(points)
    row_roles = np.where(result.labels_ < 0, "noise", "border")
    row_roles[result.core_sample_indices_] = "core"
    return row_roles.tolist()


def compute_roles(df, **params):
    rows = sorted(DBSCANOutliers(**params).transform(df).collect())
    assert all(row.is_outlier == (row.dbscan_role and row.dbscan_role == "noise") for row in rows)
    return [row.dbscan_role for row in rows]


@pytest.mark.parametrize(
    ("dataset", "eps", "min_samples"),
    [
        (GRID, 1, 4),
        (GRID, 2, 9),
        (WIDE, 3, 4),
        (SyntheticDataset(levels=12, offset=10**12, gap=10**9), 2, 5),
    ],
)
def test_roles_equal_scikit_learn(spark, dataset, eps, min_samples):
    expected = compute_expected_roles(dataset.points, eps, min_samples)

    assert set(expected) == {"core", "border", "noise"}
    assert compute_roles(dataset.to_dataframe(spark), eps=eps, min_samples=min_samples) == expected


@pytest.mark.portable
@pytest.mark.parametrize("max_broadcast_bytes", [64 << 20, 1], ids=["on the driver", "in shards"])
def test_duplicate_rows_are_counted_and_preserved(spark, tmp_path, max_broadcast_bytes):
    df = GRID.to_dataframe(spark).select("features").repartition(3)
    dbscan = DBSCANOutliers(
        eps=1, min_samples=4, max_broadcast_bytes=max_broadcast_bytes, scratch=tmp_path / "s"
    )
    dbscan.save(str(tmp_path / "saved"))

    rows = DBSCANOutliers.load(tmp_path / "saved").transform(df).collect()

    release_scratch()
    expected = zip(GRID.points.tolist(), compute_expected_roles(GRID.points, 1, 4), strict=True)
    assert sorted(row[:2] for row in rows) == sorted(expected)


def test_sharded_search_gives_the_same_roles_on_many_features(spark):
    result = compute_roles(WIDE.to_dataframe(spark), eps=3, min_samples=4, max_broadcast_bytes=1)

    assert result == compute_expected_roles(WIDE.points, 3, 4)


@pytest.mark.parametrize(
    ("eps", "min_samples", "role"),
    [(0.1, 1, "core"), (9, 3, "core"), (9, 4, "noise"), (0.1, 2, "noise")],
)
def test_all_rows_may_have_one_role(spark, eps, min_samples, role):
    df = make_1d_dataframe(spark, {0: [0, 1, 2]})

    assert compute_roles(df, feature_cols=["x"], eps=eps, min_samples=min_samples) == [role] * 3


def test_distance_standardizes_numbers_and_includes_categories(spark):
    rows = [(0, 0, "a"), (1, 10, "a"), (2, 10, "b"), (3, 1000, "a")]
    df = spark.createDataFrame(rows, "id long, `x.y` long, repeat_count string")

    result = compute_roles(df, feature_cols=["x.y", "repeat_count"], eps=0.5, min_samples=2)

    assert result == ["core", "core", "noise", "noise"]


def test_missing_features_follow_on_missing(spark):
    df = make_1d_dataframe(spark, {0: [0, 1, None, 9]})
    params = {"feature_cols": ["x"], "scale": "none", "eps": 1, "min_samples": 2}

    with pytest.raises(SparkimbError, match="'x' in 1 row"):
        compute_roles(df, **params)
    with pytest.warns(SparkimbWarning, match="1 rows"):
        assert compute_roles(df, on_missing="keep", **params) == ["core", "core", None, "noise"]
    with pytest.warns(SparkimbWarning, match="1 rows"):
        assert compute_roles(df, on_missing="drop", **params) == ["core", "core", "noise"]
    assert compute_roles(df.limit(0), **params) == []


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"eps": 0}, "eps must be above 0"),
        ({"min_samples": 1001}, "min_samples must be from 1"),
        ({"role_col": "x"}, "already has a column 'x'"),
        ({}, "no column 'features'"),
    ],
    ids=str,
)
def test_error_names_the_invalid_parameter(spark, params, message):
    with pytest.raises(SparkimbError, match=message):
        compute_roles(make_1d_dataframe(spark, {0: [0]}), **params)


@pytest.mark.portable
def test_plot_shows_the_minimum_eps_that_makes_each_row_core(spark):
    ax = plot_k_distance(GRID.to_dataframe(spark), min_samples=4, eps=1, ax=Figure().subplots())

    distances = np.sort(cdist(GRID.points, GRID.points), axis=1)[:, 3]
    assert ax.lines[0].get_ydata() == pytest.approx(np.sort(distances))
    core_fraction = compute_expected_roles(GRID.points, 1, 4).count("core") / len(distances)
    assert ax.get_legend().get_texts()[0].get_text() == f"eps=1: {core_fraction:.1%} core"


def test_k_distances_of_a_sample_are_to_the_whole_table(spark):
    df = make_dataframe(spark, np.arange(3000.0)[:, None], np.zeros(3000, int))

    assert DBSCANOutliers(min_samples=2).k_distances(df).tolist() == [1] * 2000
