"""The tables that the sampler contract is checked on."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T

from tests.sampling.support import TIED


@dataclass(frozen=True)
class ContractTable:
    schema: T.StructType
    make_rows: Callable[[], list]
    params: dict


EDGE_CASE_SCHEMA = T.StructType(
    [
        T.StructField("id", T.LongType(), nullable=False),
        T.StructField("a.b", T.DoubleType(), metadata={"comment": "a feature"}),
        T.StructField("the `label`.x", T.IntegerType(), metadata={"comment": "the class"}),
        T.StructField("größe (m²)", T.LongType()),
        T.StructField("key", T.StringType()),
        T.StructField("label", T.LongType(), metadata={"unit": "cents"}),
        T.StructField("features", T.DecimalType(38, 18)),
        T.StructField("count", T.MapType(T.StringType(), T.ArrayType(T.IntegerType()))),
        T.StructField("rank", T.StructType().add("in.ner", "long").add("m", T.BinaryType())),
        T.StructField("'; --", T.BinaryType()),
        T.StructField("*", T.TimestampType()),
        T.StructField("u", T.DateType()),
        T.StructField("distance", T.FloatType()),
        T.StructField("c0", VectorUDT()),
    ]
)


def make_edge_case_rows():
    """Return rows with tied features, values that pandas would alter, and exact duplicates."""
    rows = []
    for i, ((x, y), label) in enumerate(zip(TIED.points, TIED.labels, strict=True)):
        passthrough_values = [
            2**63 - 1 - i,
            Decimal(f"12345678901234567890.123456789012345{i:03}"),
            {"k": [i, None]},
            (2**53 + 1, bytearray([i])),
            bytearray([0, 255, i]),
            datetime(2021, 10, 31, 0, 30, 0, i, tzinfo=UTC),
            date(1900, 1, 1) + timedelta(days=i),
            [float("nan"), float("-inf"), -0.0][i % 3],
            Vectors.sparse(5, {i % 5: 1.5}),
        ]
        passthrough_values = [
            None if (i + j) % 7 == 0 else value for j, value in enumerate(passthrough_values)
        ]
        rows.append((i, float(x), int(label), int(y), "ab"[i % 2], *passthrough_values))
    return rows + rows[::9]


TRANSACTION_SCHEMA = (
    T.StructType()
    .add("transaction_id", "string", nullable=False)
    .add("amount", T.DecimalType(10, 2))
    .add("account_age", "integer")
    .add("risk_score", "double")
    .add("country", "string")
    .add("is_online", "boolean")
    .add("created_at", "timestamp")
    .add("memo", "string")
    .add("outcome", "string")
)


def make_transaction_rows():
    """Return rows with a unique id, string labels, and nulls in features and other columns."""
    rng, rows = random.Random(0), []
    for index, outcome in enumerate(["approved"] * 80 + ["disputed"] * 36 + ["fraud"] * 20):
        values = [
            Decimal(rng.randrange(100, 50_000)) / 100,
            rng.randrange(3_000 if outcome == "approved" else 600),
            rng.gauss(["approved", "disputed", "fraud"].index(outcome), 0.3),
            rng.choice(["FR", "NO", "SE"]),
            rng.random() < 0.5,
            datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**7)),
            f"order {rng.randrange(10**6)}",
        ]
        values = [None if rng.random() < 0.15 else value for value in values]
        rows.append((f"tx-{index:05}", *values, outcome))
    return rows


CONTRACT_TABLES = {
    "edge_cases": ContractTable(
        EDGE_CASE_SCHEMA,
        make_edge_case_rows,
        {"label_col": "the `label`.x", "feature_cols": ["a.b", "größe (m²)", "key"], "seed": 7},
    ),
    "transactions": ContractTable(
        TRANSACTION_SCHEMA,
        make_transaction_rows,
        {
            "label_col": "outcome",
            "feature_cols": TRANSACTION_SCHEMA.names[1:7],
            "on_missing": "keep",
            "seed": 7,
        },
    ),
}
