"""The input tables of the fixtures. Changing an existing table invalidates its fixtures."""

from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F


def _build_uniform_sql(stream_id: int) -> str:
    """Return SQL for a value in [0, 1) that depends only on `id` and `stream_id`."""
    return f"(pmod(xxhash64(id, {stream_id}), 1048576) / 1048576D)"


def make_flat_table(spark: SparkSession, row_count: int = 100) -> DataFrame:
    """Return two overlapping classes at 4:1, with an id, a group and a passthrough string."""
    return spark.range(0, row_count, numPartitions=2).selectExpr(
        "id",
        f"{_build_uniform_sql(1)} + if(id % 5 = 0, 0.6D, 0D) AS x",
        f"{_build_uniform_sql(2)} * 100 + if(id % 5 = 0, 30, 0) AS y",
        "concat('city ', id % 3) AS city",
        "concat('note ', id) AS note",
        "concat('customer ', id % 23) AS customer",
        "int(id % 5 = 0) AS label",
    )


def make_nested_table(spark: SparkSession) -> DataFrame:
    """Return duplicate rows with no id, three string labels, and nested and nullable columns.

    Rows also share features while their other columns differ, so row hashes break the ties.
    """
    rows = spark.range(0, 90, numPartitions=2).selectExpr(
        "id % 70 AS variant", "id % 70 % 50 AS id"
    )
    return rows.selectExpr(
        f"{_build_uniform_sql(1)} AS x",
        f"{_build_uniform_sql(2)} AS y",
        "CASE id % 7 WHEN 0 THEN 'fraud' WHEN 1 THEN 'révision' ELSE 'ok' END AS label",
        "if(variant % 4 = 0, NULL, concat('note ', variant)) AS note",
        "if(variant % 3 = 0, NULL, variant + 9007199254740993) AS large",
        "array(variant, if(variant % 2 = 0, NULL, id)) AS numbers",
        "array(string(variant), NULL) AS tags",
        "map('key', variant, 'null', NULL) AS attributes",
        "if(variant % 5 = 0, NULL, named_struct("
        "'time', timestamp_seconds(variant), 'day', date_from_unix_date(int(variant)), "
        "'price', decimal(variant), 'ratio', variant / 8D)) AS event",
        "binary(string(variant)) AS payload",
        "variant % 2 = 0 AS flag",
    )


def make_typed_table(spark: SparkSession) -> DataFrame:
    """Return one feature column of each numeric, temporal and array type."""
    rows = spark.range(0, 60, numPartitions=2).selectExpr(
        f"bigint({_build_uniform_sql(1)} * 1e6) + 9007199254740993 AS large",
        f"int({_build_uniform_sql(2)} * 1000) AS count",
        f"float({_build_uniform_sql(3)}) AS ratio",
        f"cast({_build_uniform_sql(4)} * 1000 AS decimal(12, 2)) AS price",
        f"date_from_unix_date(19000 + int({_build_uniform_sql(5)} * 500)) AS day",
        f"timestamp_seconds(1700000000 + int({_build_uniform_sql(6)} * 1e6)) AS time",
        f"array({_build_uniform_sql(7)}, {_build_uniform_sql(8)}) AS array",
        f"array({_build_uniform_sql(9)}, {_build_uniform_sql(10)}) AS vector",
        "id % 4 = 0 AS label",
    )
    return rows.withColumn("vector", array_to_vector(F.col("vector")))


def make_sparse_table(spark: SparkSession) -> DataFrame:
    """Return a sparse `features` vector and a floating-point label."""
    rows = [
        (Vectors.sparse(9, {i % 3: 1 + i * i % 41 / 8, 3 + i % 5: 1 + i / 16}), float(i % 4 == 0))
        for i in range(60)
    ]
    return spark.createDataFrame(rows, ["features", "label"])


def make_model_table(spark: SparkSession, row_count: int) -> DataFrame:
    """Return the flat table with the additional columns that the saved models read."""
    rows = make_flat_table(spark, row_count).selectExpr(
        "*",
        "if(label = 1, 'fraud', 'ok') AS kind",
        "if(label = 1, 2, int(y > 70)) AS grade",
        "x / 1.6D AS risk",
        "if(id % 7 = 3, NULL, y) AS nullable_y",
        "date_from_unix_date(19000 + int(y)) AS day",
        f"array({_build_uniform_sql(3)}, x) AS vector",
    )
    return rows.withColumn("vector", array_to_vector(F.col("vector")))


def make_scoring_table(spark: SparkSession) -> DataFrame:
    """Return the rows that the saved models score. One has a category unseen in training."""
    rows = make_model_table(spark, 16)
    return rows.withColumn("city", F.expr("if(id = 4, 'unseen', city)"))
