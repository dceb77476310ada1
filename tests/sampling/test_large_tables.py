"""Inputs with many row blocks give the same rows at any `max_broadcast_bytes`."""

import numpy as np
import pytest

from sparkimb import ADASYN, TomekLinks
from tests import brute_force as brute
from tests.sampling.support import (
    LARGE_OFFSET,
    PROVENANCE_PARAMS,
    SyntheticDataset,
    run_sampler,
    to_multiset,
)

# The minority's features take under 20 kB and the whole table's over 300 kB.
IMBALANCED = SyntheticDataset(
    seed=4, n_features=16, levels=3, offset=LARGE_OFFSET, sizes=(2400, 120)
)
MINORITY_ONLY_BYTES = 60_000


@pytest.mark.parametrize("max_broadcast_bytes", [1, MINORITY_ONLY_BYTES])
def test_tomek_equals_brute_force_above_the_limit(spark, max_broadcast_bytes):
    distances = brute.compute_squared_distances(IMBALANCED.points)
    expected = brute.compute_tomek_keep_mask(distances, IMBALANCED.labels, [0])

    outcome = run_sampler(
        TomekLinks,
        IMBALANCED.to_dataframe(spark),
        search="exact",
        max_broadcast_bytes=max_broadcast_bytes,
    )

    assert not expected.all()
    np.testing.assert_array_equal(outcome.get_kept_mask(len(expected)), expected)


def test_adasyn_gives_the_same_rows_when_only_the_minority_fits(spark):
    df = IMBALANCED.to_dataframe(spark)
    distributed = run_sampler(
        ADASYN, df, max_broadcast_bytes=MINORITY_ONLY_BYTES, **PROVENANCE_PARAMS
    )
    assert to_multiset(distributed.rows) == to_multiset(
        run_sampler(ADASYN, df, **PROVENANCE_PARAMS).rows
    )


def test_lsh_gives_the_same_rows_and_recall_above_the_limit(spark):
    df = SyntheticDataset(seed=5, n_features=12, sizes=(5000, 4500)).to_dataframe(spark)
    params = {"search": "lsh", "recall": 0.98, **PROVENANCE_PARAMS}

    local = run_sampler(ADASYN, df, **params)
    distributed = run_sampler(ADASYN, df.repartition(3), max_broadcast_bytes=1, **params)

    assert local.report.after == {0: 5000, 1: 5000}
    assert local.report.search == "lsh"
    assert 0.97 <= local.report.recall < 1
    assert distributed.report == local.report
    assert to_multiset(distributed.rows) == to_multiset(local.rows)


@pytest.mark.portable
def test_a_bare_table_gives_the_same_rows_and_a_result_with_its_own_columns(spark, tmp_path):
    names = [f"x{index}" for index in range(40)]
    features = [f"sin(id * {index + 1}) AS {name}" for index, name in enumerate(names)]
    rows = spark.range(0, 80, 1, 1).selectExpr("id", "int(id >= 60) AS label", *features)
    rows.write.parquet(str(tmp_path / "rows"))
    df, sampler = spark.read.parquet(str(tmp_path / "rows")), ADASYN(feature_cols=names)

    result = sampler.transform(df)

    derived = sampler.transform(df.filter("id >= 0"))
    assert result.schema == derived.schema
    assert to_multiset(result.collect()) == to_multiset(derived.collect())
    # A constraint on 40 columns must not reach a renaming, and the join must not be ambiguous.
    filtered = result.dropna(subset=names).filter("label = 0")
    assert filtered.join(df, filtered["id"] > df["id"]).count() == 60 * 59 // 2
