"""Assembles feature columns of any supported type into the vector that MLlib classifiers read."""

import json
from dataclasses import dataclass

from pyspark.ml.feature import OneHotEncoder, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.features import (
    ArrayFeature,
    CategoricalFeature,
    Feature,
    NumericFeature,
    VectorFeature,
)

#: A categorical feature is one-hot encoded as this many most frequent values, plus one "other".
MAX_CATEGORY_VALUES = 200
_ROWS_PER_PARTITION = 100_000


@dataclass
class FeatureAssembler:
    """Imputes and one-hot encodes features, with statistics from the training rows only.

    A missing number is replaced by the mean and a missing array by zeros. A missing category is an
    ordinary value. Every row can therefore be scored.
    """

    feature_layout: FeatureLayout
    means: list[float]
    category_hashes: list[list[int]]

    @staticmethod
    def fit(layout: FeatureLayout, train: DataFrame) -> "FeatureAssembler":
        hashes = _find_most_frequent_hashes(layout.categories, train)
        return FeatureAssembler(layout, _compute_means(layout.numbers, train), hashes)

    def transform(self, frame: DataFrame, *passthrough_columns: Column | str) -> DataFrame:
        """Return `passthrough_columns` and the assembled `features` column."""
        layout, frame = self.feature_layout, self._add_encoded_columns(frame)
        if names := [category.name for category in layout.categories]:
            one_hot = OneHotEncoder(
                inputCols=[f"{name}_category_index" for name in names],
                outputCols=[f"{name}_encoded" for name in names],
                dropLast=False,
            )
            frame = one_hot.fit(frame).transform(frame)  # It reads only the metadata.
        input_cols = [f"{feature.name}_encoded" for feature in layout.features]
        assembler = VectorAssembler(inputCols=input_cols, outputCol="features")
        return assembler.transform(frame).select(*passthrough_columns, "features")

    def encode_features(self, frame: DataFrame) -> tuple[DataFrame, list[Feature]]:
        """Return `frame` with the unassembled inputs of `features`, and each one's index range.

        The column of a categorical feature contains the index of the 1 in its one-hot encoding.
        """
        names = (category.name for category in self.feature_layout.categories)
        hashes_by_name = dict(zip(names, self.category_hashes, strict=True))
        encoded: list[Feature] = []
        for feature in self.feature_layout.features:
            start = encoded[-1].span.stop if encoded else 0
            if isinstance(feature, CategoricalFeature):
                field = T.StructField(f"{feature.name}_category_index", T.DoubleType())
                length = len(hashes_by_name[feature.name]) + 1
                encoded.append(CategoricalFeature(field, feature.column_name, length, start))
            else:
                feature_class = (
                    VectorFeature if isinstance(feature, ArrayFeature) else NumericFeature
                )
                field = T.StructField(f"{feature.name}_encoded", T.DoubleType())
                encoded.append(feature_class(field, feature.column_name, feature.n_features, start))
        frame = self._add_encoded_columns(frame)
        return FeatureLayout(encoded).unwrap_vectors(frame), encoded

    def _add_encoded_columns(self, frame: DataFrame) -> DataFrame:
        layout = self.feature_layout
        # Not withColumns, which under Spark Connect drops the metadata.
        return layout.unwrap_vectors(frame).select(
            "*",
            *map(_impute_mean, layout.numbers, self.means),
            *map(_convert_to_vector, layout.arrays),
            *map(_index_category, layout.categories, self.category_hashes),
        )


def sort_by_hash(rows: DataFrame, row_count: int, *keys: str) -> DataFrame:
    """Partition and sort deterministically, since forests sample by partition and position."""
    key_hash = F.xxhash64(*keys)
    partition_count = -(-row_count // _ROWS_PER_PARTITION)
    return rows.repartition(partition_count, key_hash).sortWithinPartitions(key_hash)


def build_nominal_metadata(value_count: int) -> dict[str, object]:
    """Return metadata that declares the values 0 to `value_count` - 1. It saves MLlib a pass."""
    return {"ml_attr": {"type": "nominal", "num_vals": value_count}}


def _build_nullable_value_sql(feature: NumericFeature) -> str:
    return f"if({feature.missing_sql}, NULL, {feature.value_sql} / {feature.unit}D)"


def _impute_mean(feature: NumericFeature, mean: float) -> Column:
    return F.expr(
        f"coalesce({_build_nullable_value_sql(feature)}, {mean!r}D) AS {feature.name}_encoded"
    )


def _compute_means(numbers: list[NumericFeature], train: DataFrame) -> list[float]:
    if not numbers:
        return []
    (means,) = train.selectExpr(
        *(f"avg({_build_nullable_value_sql(feature)})" for feature in numbers)
    ).collect()
    # The last digits of a sum depend on the partitioning.
    return [float(f"{mean or 0:.10g}") for mean in means]


def _find_most_frequent_hashes(
    categories: list[CategoricalFeature], train: DataFrame
) -> list[list[int]]:
    """Return the hashes of each categorical feature's most frequent values."""
    if not categories:
        return []
    hashes = F.array(*(F.expr(category.value_sql) for category in categories))
    counts = train.select(F.posexplode(hashes)).groupBy("pos", "col").count()
    rank = F.row_number().over(Window.partitionBy("pos").orderBy(F.desc("count"), "col"))
    rows = (
        counts.select("pos", rank.alias("rank"), "col")
        .filter(f"rank <= {MAX_CATEGORY_VALUES}")
        .collect()
    )
    values: list[list[int]] = [[] for _ in categories]
    for position, _, value in sorted(rows):
        values[position].append(value)
    return values


def _index_category(category: CategoricalFeature, hashes: list[int]) -> Column:
    hashes_sql = ", ".join(f"{value}L" for value in hashes)
    category_index = F.expr(f"double(array_position(array({hashes_sql}), {category.value_sql}))")
    return category_index.alias(
        f"{category.name}_category_index", metadata=build_nominal_metadata(len(hashes) + 1)
    )


def _convert_to_vector(array: ArrayFeature) -> Column:
    field = T.StructField("v", VectorUDT())
    if not isinstance(array, VectorFeature):
        vector = array_to_vector(F.expr(array.value_sql))
    elif isinstance(array.field.dataType, VectorUDT):
        vector = F.col(array.name)
    else:  # The legacy pyspark.mllib vector type.
        vector = VectorFeature(field, array.column_name).struct_to_vector(F.col(array.value_sql))
    empty_json = json.dumps(
        {"v": {"type": 0, "size": array.n_features, "indices": [], "values": []}}
    )
    zeros = F.from_json(F.lit(empty_json), T.StructType([field]))["v"]
    attributes = array.field.metadata.get("ml_attr", {}) | {"num_attrs": array.n_features}
    imputed = F.when(F.expr(array.missing_sql), zeros).otherwise(vector)
    return imputed.alias(f"{array.name}_encoded", metadata={"ml_attr": attributes})
