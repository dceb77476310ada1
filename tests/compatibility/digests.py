"""Seeded calls whose output rows must not change between releases."""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from functools import partial

from pyspark.ml.linalg import Vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import sparkimb
from sparkimb.sampling.registry import get_sampler_classes
from tests.compatibility import tables

SEED = 7
#: Each table, with the feature columns that samplers read from it.
TABLES = {
    "flat": (tables.make_flat_table, ["x", "y", "city"]),
    "nested": (tables.make_nested_table, ["x", "y"]),
    "typed": (
        tables.make_typed_table,
        ["large", "count", "ratio", "price", "day", "time", "array", "vector"],
    ),
    "sparse": (tables.make_sparse_table, ["features"]),
}


def compute_digest(df: DataFrame) -> str:
    """Return the row count and a SHA-256 prefix of the rows, in any order."""
    lines = sorted(json.dumps(_normalize_value(row)) for row in df.collect())
    return f"{len(lines)} rows, {hashlib.sha256(json.dumps(lines).encode()).hexdigest()[:24]}"


def _normalize_value(value: object) -> object:
    """Return a JSON value that is independent of the time zone and of a float's last bits."""
    match value:
        case float():
            return f"{value:.9g}"
        case datetime():
            return round(value.timestamp() * 1e6)
        case bytes() | bytearray():
            return value.hex()
        case Vector():
            return [type(value).__name__, *map(_normalize_value, value.toArray().tolist())]
        case dict():
            return {key: _normalize_value(value[key]) for key in sorted(value)}
        case list() | tuple():
            return [_normalize_value(item) for item in value]
    return None if value is None else str(value)


def _resample_table(
    class_name: str, table_name: str, spark: SparkSession, **params: object
) -> DataFrame:
    make_table, feature_cols = TABLES[table_name]
    sampler_class = getattr(sparkimb, class_name)
    sampler = sampler_class(feature_cols=feature_cols, search="exact", seed=SEED, **params)
    return sampler.transform(make_table(spark))


def _resample_in_chain(spark: SparkSession) -> DataFrame:
    steps = [sparkimb.RandomUnderSampler(sampling_strategy=0.5), sparkimb.SMOTE()]
    return _resample_table("SamplerChain", "flat", spark, steps=steps)


def _split_table(table_name: str, spark: SparkSession, **params: object) -> DataFrame:
    first, second = sparkimb.stratified_split(
        TABLES[table_name][0](spark), [0.7, 0.3], seed=SEED, **params
    )
    return first.withColumn("split", F.lit(0)).union(second.withColumn("split", F.lit(1)))


def _assign_folds(table_name: str, spark: SparkSession, **params: object) -> DataFrame:
    return sparkimb.stratified_folds(TABLES[table_name][0](spark), n_folds=3, seed=SEED, **params)


def _find_neighbors(spark: SparkSession) -> DataFrame:
    # Rounding makes distances tie, so that the seed selects the neighbors.
    df = tables.make_flat_table(spark).withColumn("x", F.round("x", 1))
    return sparkimb.kneighbors(df, feature_cols=["x", "city"], k=3, search="exact", seed=SEED)


def _make_sampler_case(class_name: str, table_name: str, **params: object) -> tuple[str, Callable]:
    name = "-".join([class_name, table_name, *(f"{key}={value}" for key, value in params.items())])
    return name, partial(_resample_table, class_name, table_name, **params)


_SAMPLER_NAMES = sorted(
    {sampler.__name__ for sampler in get_sampler_classes().values()} - {"SamplerChain"}
)

CASES: dict[str, Callable[[SparkSession], DataFrame]] = dict(
    [
        *(_make_sampler_case(name, "flat") for name in _SAMPLER_NAMES),
        ("SamplerChain-flat", _resample_in_chain),
        _make_sampler_case("SMOTE", "flat", id_col="id", provenance_col="provenance"),
        _make_sampler_case("BorderlineSMOTE", "flat", kind="borderline-2"),
        _make_sampler_case("RandomOverSampler", "flat", shrinkage=0.5),
        _make_sampler_case("RandomOverSampler", "nested"),
        _make_sampler_case("RandomUnderSampler", "nested"),
        _make_sampler_case("SMOTE", "nested"),
        _make_sampler_case("NearMiss", "nested"),
        _make_sampler_case("CondensedNearestNeighbour", "nested", variant="one_pass"),
        _make_sampler_case("RandomUnderSampler", "typed"),
        _make_sampler_case("SMOTE", "typed"),
        _make_sampler_case("SMOTE", "sparse"),
        ("kneighbors-flat", _find_neighbors),
        ("stratified_split-flat", partial(_split_table, "flat")),
        ("stratified_split-nested", partial(_split_table, "nested")),
        ("stratified_split-flat-grouped", partial(_split_table, "flat", group_col="customer")),
        ("stratified_folds-typed", partial(_assign_folds, "typed")),
        ("stratified_folds-flat-grouped", partial(_assign_folds, "flat", group_col="customer")),
        ("stratified_folds-nested-grouped", partial(_assign_folds, "nested", group_col="x")),
    ]
)
