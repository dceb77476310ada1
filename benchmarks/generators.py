"""Seeded generators of features and labels. Label 1 is the minority class."""

import numpy as np
import pyarrow as pa

LabeledArrays = tuple[np.ndarray, np.ndarray]


def generate_manifold(
    row_count: int, n_features: int, n_latent: int, minority_fraction: float, seed: int = 0
) -> LabeledArrays:
    """Overlapping classes near a `n_latent`-dimensional manifold, as in physics data."""
    rng = np.random.default_rng(seed)
    z, y = sample_latent_points(rng, row_count, n_latent, minority_fraction)
    return embed_latent_points(rng, z, rng.standard_normal((n_latent, n_features))), y


def sample_latent_points(
    rng: np.random.Generator, row_count: int, n_latent: int, minority_fraction: float
) -> LabeledArrays:
    y = (rng.random(row_count) < minority_fraction).astype("int32")
    return rng.standard_normal((row_count, n_latent)) + 0.5 * y[:, None], y


def embed_latent_points(
    rng: np.random.Generator, z: np.ndarray, mixing_matrix: np.ndarray
) -> np.ndarray:
    x = np.tanh(z @ mixing_matrix / np.sqrt(len(mixing_matrix)))
    return x + 0.02 * rng.standard_normal(x.shape)


def generate_noise(
    row_count: int, n_features: int, minority_fraction: float, seed: int = 0
) -> LabeledArrays:
    """Independent normal features: no structure for an index to use."""
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < minority_fraction).astype("int32")
    return rng.standard_normal((row_count, n_features)) + 0.3 * y[:, None], y


def generate_duplicates(
    row_count: int, n_features: int, minority_fraction: float, seed: int = 0
) -> LabeledArrays:
    """Small counts, mostly zero: most rows have many exact duplicates, some across classes."""
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < minority_fraction).astype("int32")
    return rng.poisson(0.2 + 0.4 * y[:, None], (row_count, n_features)).astype(float), y


def generate_scores(row_count: int, minority_fraction: float, seed: int = 0) -> LabeledArrays:
    """One column: the minority-class probability from an accurate, calibrated model."""
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < minority_fraction).astype("int32")
    log_odds = (
        3 * (rng.standard_normal(row_count) + 3 * y)
        - 4.5
        + np.log(minority_fraction / (1 - minority_fraction))
    )
    return 1 / (1 + np.exp(-log_odds[:, None])), y


def to_arrow_table(arrays: LabeledArrays) -> pa.Table:
    x, y = arrays
    return pa.table({**{f"x{j}": x[:, j] for j in range(x.shape[1])}, "label": y})


def add_carried_columns(table: pa.Table, rng: np.random.Generator, ids: np.ndarray) -> pa.Table:
    """Append non-feature columns: an id, and two strings of 50,000 and 200 distinct values."""
    table = table.append_column("id", [ids])
    for name, cardinality in [("merchant", 50_000), ("country", 200)]:
        values = pa.array([f"{name} {index}" for index in range(cardinality)])
        table = table.append_column(name, [values.take(rng.integers(0, cardinality, len(table)))])
    return table
