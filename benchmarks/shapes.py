"""Edge-case tables, which show whether performance generalizes beyond the target tables.

Features are the columns whose names start with x. `id` identifies a row.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import IntegerType, LongType, StructType
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.generators import generate_manifold, to_arrow_table

ROW_COUNT = 100_000
#: The file count of tables that are read with one partition per file.
PARTITION_COUNTS = {"many-partitions": 2000, "one-partition": 1}


def _generate_plain(n_features: int = 28, n_latent: int = 12) -> pa.Table:
    return _add_id_column(to_arrow_table(generate_manifold(ROW_COUNT, n_features, n_latent, 0.05)))


def _add_id_column(table: pa.Table) -> pa.Table:
    return table.append_column("id", [np.arange(len(table))])


def compute_zipf_probabilities(count: int, exponent: float) -> np.ndarray:
    """Return `count` probabilities that follow Zipf's law."""
    weights = np.arange(1.0, count + 1) ** -exponent
    return weights / weights.sum()


def generate_many_classes() -> pa.Table:
    """100 overlapping classes, the largest 15 times the smallest."""
    rng = np.random.default_rng(0)
    probabilities = compute_zipf_probabilities(100, 0.5)
    # imbalanced-learn's ADASYN raises for a class that needs few synthetic rows.
    probabilities[0] *= 1.5
    y = rng.choice(100, ROW_COUNT, p=probabilities / probabilities.sum()).astype("int32")
    x = generate_manifold(ROW_COUNT, 28, 12, 0)[0] + 0.2 * rng.standard_normal((100, 28))[y]
    return _add_id_column(to_arrow_table((x, y)))


def generate_heavy_tails() -> pa.Table:
    """Log-normal features, like amounts of money: the maximum is about 10,000 times the median."""
    x, y = generate_manifold(ROW_COUNT, 28, 12, 0.05)
    return _add_id_column(to_arrow_table((np.exp(2 * np.arctanh(x.clip(-0.9998, 0.9998))), y)))


def generate_strings() -> pa.Table:
    """Eight numeric features and two strings, with up to 10,000 and 50 categories."""
    rng, table = np.random.default_rng(1), _generate_plain(8, 6)
    for name, count in [("xshop", 10_000), ("xland", 50)]:
        codes = rng.choice(count, ROW_COUNT, p=compute_zipf_probabilities(count, 1))
        table = table.append_column(name, [np.char.add(name[1:], codes.astype(str))])
    return table


def generate_text(n_features: int = 1 << 18, word_count: int = 30) -> pa.Table:
    """Sparse ML vectors of unit length. Half of a row's words come from one of 200 topics."""
    rng = np.random.default_rng(0)
    y = (rng.random(ROW_COUNT) < 0.05).astype("int32")
    topic = rng.integers(0, np.where(y, 40, 200))
    ranks = rng.choice(
        n_features, (ROW_COUNT, word_count), p=compute_zipf_probabilities(n_features, 1)
    )
    feature_indices = (ranks + 1000 * topic[:, None] * (np.arange(word_count) % 2)) % n_features
    weights = np.log(2 + ranks) * rng.uniform(0.5, 1.5, ranks.shape)
    coordinates = np.repeat(np.arange(ROW_COUNT), word_count), feature_indices.ravel()
    x = normalize(sparse.csr_matrix((weights.ravel(), coordinates), (ROW_COUNT, n_features)))
    return to_sparse_vector_table(x, y, np.arange(ROW_COUNT))


def to_sparse_vector_table(x: sparse.csr_matrix, y: np.ndarray, ids: np.ndarray) -> pa.Table:
    vectors = pa.StructArray.from_arrays(
        [
            np.zeros(len(y), "int8"),
            np.full(len(y), x.shape[1], "int32"),
            *(pa.ListArray.from_arrays(x.indptr, array) for array in (x.indices, x.data)),
        ],
        VectorUDT.sqlType().names,
    )
    # Spark distinguishes a vector from a struct by this metadata.
    schema = StructType().add("xtext", VectorUDT()).add("label", IntegerType())
    metadata = {"org.apache.spark.sql.parquet.row.metadata": schema.add("id", LongType()).json()}
    return pa.table({"xtext": vectors, "label": y, "id": ids}, metadata=metadata)


def generate_passthrough() -> pa.Table:
    """200 columns that are not features: doubles, integers and strings."""
    rng, table = np.random.default_rng(1), _generate_plain()
    for index in range(200):
        codes = pa.array(rng.integers(0, 1000, ROW_COUNT))
        candidates = [rng.random(ROW_COUNT), codes, rng.random(ROW_COUNT), codes.cast(pa.string())]
        table = table.append_column(f"c{index}", [candidates[index % 4]])
    return table


SHAPES: dict[str, Callable[[], pa.Table]] = {
    "plain": _generate_plain,  # The reference for the other tables.
    "passthrough": generate_passthrough,
    "many-partitions": _generate_plain,
    "one-partition": _generate_plain,
    "sorted-by-class": lambda: _generate_plain().sort_by("label"),
    "sorted-by-feature": lambda: _generate_plain().sort_by("x0"),
    "many-classes": generate_many_classes,
    "heavy-tails": generate_heavy_tails,
    "strings": generate_strings,
    "text": generate_text,
}
