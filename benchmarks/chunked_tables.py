"""Tables that are generated one file at a time, from a distribution independent of their size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.generators import (
    add_carried_columns,
    embed_latent_points,
    sample_latent_points,
    to_arrow_table,
)
from benchmarks.shapes import compute_zipf_probabilities, to_sparse_vector_table

_MINORITY_FRACTION = 0.05

_PROTOTYPE_COUNT = 2000
_CARDINALITIES = (4, 6, 10, 15, 25, 40, 60, 100, 200, 400, 1000, 2000)
_MUTATION_PROBABILITY = 1 / 3

_TOPIC_COUNT = 300
_VOCABULARY_SIZE = 1 << 18
_WORDS_PER_TOPIC = 2000
_MEAN_DOCUMENT_LENGTH = 40
_TOPIC_WORD_PROBABILITY = 0.7


@dataclass(frozen=True)
class ChunkedTable:
    #: Takes a random generator and the rows' ids.
    generate_rows: Callable[[np.random.Generator, np.ndarray], pa.Table]
    row_count: int
    file_count: int = 8

    def generate_file(self, file_index: int, row_count: int) -> pa.Table:
        """Return one of the `file_count` files of a table of `row_count` rows."""
        start, stop = (row_count * (file_index + offset) // self.file_count for offset in (0, 1))
        return self.generate_rows(np.random.default_rng([1, file_index]), np.arange(start, stop))


@cache
def _get_m10m_mixing_matrix() -> np.ndarray:
    """Replay `generate_manifold`, which draws the matrix after the labels and latent points."""
    rng = np.random.default_rng(0)
    rng.random(10_000_000)
    for _ in range(12):
        rng.standard_normal(10_000_000)
    return rng.standard_normal((12, 28))


def generate_m10m_rows(rng: np.random.Generator, ids: np.ndarray) -> pa.Table:
    """Return new rows on the manifold of `m10m`."""
    z, y = sample_latent_points(rng, len(ids), 12, _MINORITY_FRACTION)
    return to_arrow_table((embed_latent_points(rng, z, _get_m10m_mixing_matrix()), y))


def _sample_clusters(
    rng: np.random.Generator, row_count: int, cluster_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return cluster indices and labels. The minority shares a fifth of the majority's clusters."""
    y = (rng.random(row_count) < _MINORITY_FRACTION).astype("int32")
    return rng.integers(0, np.where(y, cluster_count // 5, cluster_count)), y


def generate_category_rows(rng: np.random.Generator, ids: np.ndarray) -> pa.Table:
    """Return 12 string features: a prototype row, with a third of its values drawn again."""
    prototype_rng = np.random.default_rng(0)
    prototype_indices, y = _sample_clusters(rng, len(ids), _PROTOTYPE_COUNT)
    columns = {}
    for index, cardinality in enumerate(_CARDINALITIES):
        probabilities = compute_zipf_probabilities(cardinality, 0.5)
        prototype_codes = prototype_rng.choice(cardinality, _PROTOTYPE_COUNT, p=probabilities)
        codes = np.where(
            rng.random(len(ids)) < _MUTATION_PROBABILITY,
            rng.choice(cardinality, len(ids), p=probabilities),
            prototype_codes[prototype_indices],
        )
        columns[f"x{index}"] = pa.array([f"v{code}" for code in range(cardinality)]).take(codes)
    return pa.table({**columns, "label": y, "id": ids})


def generate_topic_rows(rng: np.random.Generator, ids: np.ndarray) -> pa.Table:
    """Return unit-length TF-IDF vectors. A word is Zipfian in the row's topic or the vocabulary."""
    topic_words = np.random.default_rng(0).integers(
        0, _VOCABULARY_SIZE, (_TOPIC_COUNT, _WORDS_PER_TOPIC)
    )
    topic_probabilities = compute_zipf_probabilities(_WORDS_PER_TOPIC, 1)
    background_probabilities = compute_zipf_probabilities(_VOCABULARY_SIZE, 1)

    topics, y = _sample_clusters(rng, len(ids), _TOPIC_COUNT)
    row_indices = np.repeat(np.arange(len(ids)), rng.poisson(_MEAN_DOCUMENT_LENGTH, len(ids)))
    is_topic_word = rng.random(len(row_indices)) < _TOPIC_WORD_PROBABILITY
    words = np.empty(len(row_indices), "int32")
    words[is_topic_word] = topic_words[
        topics[row_indices[is_topic_word]],
        rng.choice(_WORDS_PER_TOPIC, is_topic_word.sum(), p=topic_probabilities),
    ]
    words[~is_topic_word] = rng.choice(
        _VOCABULARY_SIZE, (~is_topic_word).sum(), p=background_probabilities
    )

    # Document frequencies come from the distribution, so that every file has the same weights.
    word_probabilities = (1 - _TOPIC_WORD_PROBABILITY) * background_probabilities
    np.add.at(
        word_probabilities,
        topic_words.ravel(),
        np.tile(_TOPIC_WORD_PROBABILITY * topic_probabilities / _TOPIC_COUNT, _TOPIC_COUNT),
    )
    idf = 1 - np.log(-np.expm1(-_MEAN_DOCUMENT_LENGTH * word_probabilities))
    x = sparse.csr_matrix((idf[words], (row_indices, words)), (len(ids), _VOCABULARY_SIZE))
    return to_sparse_vector_table(normalize(x), y, ids)


CHUNKED_TABLES = {
    "m10m-carried": ChunkedTable(
        lambda rng, ids: add_carried_columns(generate_m10m_rows(rng, ids), rng, ids), 10_000_000
    ),
    "m30m": ChunkedTable(generate_m10m_rows, 30_000_000, file_count=24),
    "categories100k": ChunkedTable(generate_category_rows, 100_000),
    "categories1m": ChunkedTable(generate_category_rows, 1_000_000),
    "topics100k": ChunkedTable(generate_topic_rows, 100_000),
    "topics1m": ChunkedTable(generate_topic_rows, 1_000_000),
}
