"""The indexes of categorical and sparse rows against float64 brute force."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from sparkimb.data.point_sample import SampleSelector
from sparkimb.neighbors import sparse_index
from sparkimb.neighbors.category_index import CategoryIndex
from sparkimb.neighbors.collectors import Collector
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.queries import KnnOptions, Scope, get_unique_queries
from sparkimb.neighbors.row_block import RowBlock
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import splitmix64
from sparkimb.numerics.distance import ScaledEuclidean

ROW_COUNT, QUERY_COUNT, MAX_WIDTH = 10_000, 60, 2**31 - 1
METRIC = ScaledEuclidean(np.ones(0), categorical_penalty=0.1)


def make_categories(rng, row_count, cardinalities=(3, 10, 30, 100, 300, 1000, 3000, 3000)):
    prototypes = rng.integers(0, cardinalities, (200, len(cardinalities)))
    values = prototypes[rng.integers(200, size=row_count)]
    is_mutated = rng.random(values.shape) < 0.3
    return np.where(is_mutated, rng.integers(0, cardinalities, values.shape), values)


def make_documents(rng, row_count):
    """Return integer weights: 8 terms of one of 100 topics, 2 of any topic, and 2 stop words."""
    topics = rng.integers(100, size=(row_count, 1))
    terms = np.hstack(
        [
            10 + 16 * topics + rng.random((row_count, 16)).argsort(axis=1)[:, :8],
            rng.integers(10, 1610, (row_count, 2)),
            rng.integers(10, size=(row_count, 2)),
        ]
    )
    weights = np.hstack([rng.integers(7, 10, (row_count, 10)), np.ones((row_count, 2))])
    coordinates = np.repeat(np.arange(row_count), 12), terms.ravel()
    return sparse.csr_matrix((weights.ravel(), coordinates), shape=(row_count, 1610))


def scale_rows(matrix, factors):
    matrix = sparse.csr_matrix(sparse.diags(factors.astype(float)) @ matrix)
    matrix.eliminate_zeros()
    return matrix.sorted_indices()


def randomize_signs(rng, matrix):
    matrix.data *= rng.choice([-1, 1], matrix.nnz)
    return matrix


def widen(rng, matrix):
    indices = np.sort(rng.choice(MAX_WIDTH, matrix.shape[1], replace=False))[matrix.indices]
    return sparse.csr_matrix(
        (matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], MAX_WIDTH)
    )


def make_stop_word_documents(rng, row_count):
    """Return documents and, for a tenth of the rows, only their small stop word weights."""
    matrix = make_documents(rng, row_count)
    is_short = np.repeat(rng.random(row_count) < 0.1, np.diff(matrix.indptr))
    matrix.data[is_short & (matrix.indices >= 10)] = 0
    matrix.eliminate_zeros()
    return matrix


CATEGORY_TABLES = {
    "clusters": make_categories,
    "binary": lambda rng, n: rng.integers(0, 2, (n, 20)),
    "256 values": lambda rng, n: rng.integers(0, 256, (n, 3)),
    "260 columns": lambda rng, n: make_categories(rng, n // 2, (200,) * 260),
    "unique values": lambda rng, n: rng.integers(0, 2**62, (n, 2)),
    "constant and unique": lambda rng, n: rng.integers(0, (1, 4, 2**62), (n, 3)),
    "all equal": lambda rng, n: np.zeros((n, 3), np.int64),
}
# Integers times powers of two have exact squared distances, so ties do not depend on rounding.
SPARSE_TABLES = {
    "topics": make_documents,
    "signed": lambda rng, n: randomize_signs(rng, make_documents(rng, n)),
    "maximum width": lambda rng, n: widen(rng, randomize_signs(rng, make_documents(rng, n))),
    "empty rows": lambda rng, n: scale_rows(make_documents(rng, n), rng.random(n) < 0.8),
    "mixed norms": lambda rng, n: scale_rows(make_documents(rng, n), 2.0 ** rng.integers(-4, 5, n)),
    "only stop words": make_stop_word_documents,
    "large magnitude": lambda rng, n: make_documents(rng, n) * 2.0**480,
    "small magnitude": lambda rng, n: make_documents(rng, n) * 2.0**-530,
    "all equal": lambda rng, n: make_documents(rng, 1)[np.zeros(n, int)],
    "all empty": lambda rng, n: sparse.csr_matrix((n, MAX_WIDTH)),
}


def make_rows(rng, **features):
    row_count = next(iter(features.values())).shape[0]
    labels = rng.integers(2, size=row_count, dtype=np.int32)
    points = [[label] for label in labels.tolist()]
    for column in features.values():
        if sparse.issparse(column):
            parts = [np.split(part, column.indptr[1:-1]) for part in (column.indices, column.data)]
        else:
            parts = [column]
        for point, *arrays in zip(points, *parts, strict=True):
            point.extend(array.tobytes() for array in arrays)
    ids = {}
    point_ids = np.array([ids.setdefault(tuple(point), len(ids)) for point in points], np.uint64)
    row_hashes = rng.integers(0, 2**64, (row_count, 2), dtype=np.uint64)
    return ColumnBatch(
        row_hash=row_hashes,
        row_key=row_hashes[:, 0].copy(),
        point_hash=np.column_stack([splitmix64(point_ids, 1), splitmix64(point_ids, 2)]),
        class_index=labels,
        duplicate_count=np.ones(row_count, np.int64),
        dense_features=np.zeros((row_count, 0)),
        **features,
    )


def make_table(name, row_count=ROW_COUNT):
    rng, (kind, distribution) = np.random.default_rng(0), name.split(": ")
    if kind == "categories":
        return make_rows(rng, category_hashes=CATEGORY_TABLES[distribution](rng, row_count))
    return make_rows(rng, sparse_features=SPARSE_TABLES[distribution](rng, row_count))


def split_queries(table):
    """Return rows and queries. Half of the queries are not rows, and can have unseen values."""
    return table.take(np.arange(QUERY_COUNT // 2, len(table))), table.take(np.arange(QUERY_COUNT))


def build_layout(rows, metric=METRIC, *, by_class=False):
    counts = np.bincount(rows["class_index"]) if by_class else np.array([len(rows)])
    return SegmentLayout(SampleSelector(counts, 64)(rows), counts, metric, 64, "row_key")


def compute_squared_distances(queries, rows, term_weights=None):
    """Return the (n_queries, n_rows) matrix. `term_weights` are the squared inverse scales."""
    distances = np.zeros((len(queries), len(rows)))
    if "sparse_features" in rows:
        matrix = sparse.vstack([queries["sparse_features"], rows["sparse_features"]], "csr")
        terms, columns = np.unique(matrix.indices, return_inverse=True)
        matrix = sparse.csr_matrix(
            (matrix.data, columns, matrix.indptr), shape=(matrix.shape[0], len(terms) + 1)
        )
        weighted = matrix.copy()
        if term_weights is not None:
            weighted.data *= term_weights[terms[columns]]
        norms, count = np.asarray(matrix.multiply(weighted).sum(axis=1)).ravel(), len(queries)
        products = (weighted[:count] @ matrix[count:].T).toarray()
        distances += norms[:count, None] + norms[count:] - 2 * products
    if "category_hashes" in rows:
        mismatches = queries["category_hashes"][:, None] != rows["category_hashes"]
        distances += METRIC.categorical_penalty * mismatches.sum(axis=2)
    return distances


def search(index, layout, queries, k, scope=Scope.ALL):
    queries = layout.assign_queries(queries)
    queries = queries.with_columns(squared_radius=np.full(len(queries), np.inf))
    return index.kneighbors(queries, KnnOptions(k), scope)


def assert_nearest(result, rows, distances, k):
    expected = np.lexsort((np.broadcast_to(rows["row_key"], distances.shape), distances))[:, :k]
    np.testing.assert_array_equal(result["neighbors"]["row_key"], rows["row_key"][expected])
    np.testing.assert_array_equal(
        result["squared_distance"], np.take_along_axis(distances, expected, axis=1)
    )


@pytest.mark.parametrize(
    "name",
    [f"categories: {name}" for name in CATEGORY_TABLES]
    + [f"sparse: {name}" for name in SPARSE_TABLES],
)
def test_nearest_rows_equal_brute_force(name):
    rows, queries = split_queries(make_table(name))
    layout, distances = build_layout(rows), compute_squared_distances(queries, rows)
    index = LocalIndex(rows, layout, 40)
    for k in (1, 6, 40):
        assert_nearest(search(index, layout, queries, k), rows, distances, k)


def test_terms_of_opposite_sign_that_share_a_list_hide_no_neighbor(monkeypatch):
    monkeypatch.setattr(sparse_index, "_MAX_LISTS", 1025)
    rng = np.random.default_rng(2)
    documents = make_documents(rng, ROW_COUNT)
    # Terms 2i and 2i + 1 have opposite signs, and their new indices are equal modulo 1025.
    list_ids, parities = np.divmod(documents.indices, 2)
    entries = documents.data * (1 - 2 * parities), list_ids + 1025 * parities, documents.indptr
    matrix = sparse.csr_matrix(entries, shape=(ROW_COUNT, MAX_WIDTH)).sorted_indices()
    rows, queries = split_queries(make_rows(rng, sparse_features=matrix))
    layout = build_layout(rows)

    result = search(LocalIndex(rows, layout, 6), layout, queries, 6)

    assert_nearest(result, rows, compute_squared_distances(queries, rows), 6)


def test_scaled_sparse_rows_with_categories_equal_brute_force():
    rng = np.random.default_rng(1)
    table = make_rows(
        rng,
        sparse_features=make_documents(rng, ROW_COUNT),
        category_hashes=rng.integers(3, size=(ROW_COUNT, 2)),
    )
    inverse_scales = rng.choice([0, 0.125, 0.25], 1610, p=[0.05, 0.05, 0.9])
    scaled = np.flatnonzero(inverse_scales)
    metric = ScaledEuclidean(np.ones(0), 0.1, scaled, inverse_scales[scaled], 0.0)
    rows, queries = split_queries(table)
    layout = build_layout(rows, metric)

    result = search(LocalIndex(rows, layout, 6), layout, queries, 6)

    assert_nearest(result, rows, compute_squared_distances(queries, rows, inverse_scales**2), 6)


@pytest.mark.parametrize("name", ["categories: clusters", "sparse: topics"])
def test_a_shard_without_the_primary_segment_searches_the_class_of_the_query(name):
    rows, queries = split_queries(make_table(name, 2 * ROW_COUNT))
    layout = build_layout(rows, by_class=True)
    rows, queries = layout.assign_rows(rows), layout.assign_queries(queries)
    shard = rows.filter(rows["segment_id"] > 0)
    assert len(np.unique(shard["segment_id"])) > 2
    queries = queries.filter(queries["segment_id"] == 0)
    distances = compute_squared_distances(queries, shard)
    distances[queries["class_index"][:, None] != shard["class_index"]] = np.inf
    queries = queries.with_columns(squared_radius=np.sort(distances)[:, 5])

    result = LocalIndex(shard, layout, 6).kneighbors(queries, KnnOptions(6), Scope.REMAINING)

    assert len(queries)
    assert_nearest(result, shard, distances, 6)


@pytest.mark.parametrize("name", ["categories: clusters", "sparse: topics", "sparse: mixed norms"])
def test_radius_search_includes_rows_at_the_radius(name):
    rows, queries = split_queries(make_table(name))
    layout, distances = build_layout(rows), compute_squared_distances(queries, rows)
    squared_radii = np.sort(distances)[:, 10]
    queries = layout.assign_queries(queries.with_columns(squared_radius=squared_radii))

    index = LocalIndex(rows, layout, 1)
    result = index.find_other_class_within_radius(get_unique_queries(queries)[0])

    is_match = distances <= squared_radii[:, None]
    is_match &= queries["class_index"][:, None] != rows["class_index"]
    assert sorted(result["row_key"]) == sorted(rows["row_key"][is_match.any(axis=0)])


@pytest.mark.parametrize("name", ["categories: clusters", "sparse: topics"])
def test_search_compares_a_small_fraction_of_the_pairs(name, monkeypatch):
    rows, queries = split_queries(make_table(name, 4 * ROW_COUNT))
    layout, counts = build_layout(rows), Counter()

    def count_calls(owner, method_name, counter_name, get_count):
        method = getattr(owner, method_name)

        def wrapper(*arguments):
            result = method(*arguments)
            counts[counter_name] += get_count(result, *arguments)
            return result

        monkeypatch.setattr(owner, method_name, wrapper)

    count_calls(RowBlock, "search", "pairs", lambda _, b, q, *__: len(q) * len(b._members))
    count_calls(CategoryIndex, "_compare", "pairs", lambda *a: len(a[3]) * len(a[5]))
    count_calls(sparse.csr_matrix, "__matmul__", "pairs", lambda r, *_: getattr(r, "nnz", 0))
    count_calls(Collector, "add_candidates", "candidates", lambda _, __, q, ___: len(q))

    search(LocalIndex(rows, layout, 6), layout, queries, 6)

    assert 6 <= counts["pairs"] / len(queries) < len(rows) / 5
    assert 6 <= counts["candidates"] / len(queries) < 200
