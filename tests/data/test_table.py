"""`LabeledTable.load`."""

from dataclasses import FrozenInstanceError

import pytest

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.storage import IntermediateStorage


def test_load_returns_a_frozen_table_and_leaves_its_layout_argument_unchanged(spark):
    columns = ColumnResolver(
        spark.range(0, 5, 1, 1).selectExpr(
            "nullif(id, 0) AS x", "array(id, id) AS pair", "int(id < 2) AS label"
        )
    )
    layout = FeatureLayout.find(columns, ["x", "pair"], [])

    table = LabeledTable.load(
        columns,
        IntermediateStorage(spark, None, 1 << 20),
        label=columns.find("label", "label_col"),
        feature_layout=layout,
        salt="0",
        on_missing="impute",
        stable_input=True,
    )

    assert (table.labels, table.counts.tolist()) == ([0, 1], [3, 2])
    assert (table.feature_layout.n_dense_features, table.feature_layout.has_missing) == (3, True)
    assert (layout.n_dense_features, layout.has_missing, layout.row_bytes) == (0, False, 0)
    assert (layout.arrays[0].start, layout.arrays[0].n_features) == (0, 1)
    with pytest.raises(FrozenInstanceError):
        table.frame = None
