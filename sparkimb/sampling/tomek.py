"""Tomek links.

Two rows of different classes form a link if no row is strictly closer to either of them. They are
the link's endpoints.

A search returns batches that `KnnResult` reads: the queries, with their (n, k) neighbors and
squared distances. A query's `squared_radius`, if present, is an inclusive bound on those distances.
A candidate endpoint has `query_squared_distance`, its distance to the query that found it.
"""

import numpy as np

from sparkimb.data.points import PointSet, drop_duplicate_keys, filter_classes
from sparkimb.distributed.dataset import MaterializedDataset
from sparkimb.neighbors.index import KnnIndex
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import KnnSearch
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.progress import log_phase
from sparkimb.sampling.cleaning import CleaningContext, CleaningSampler, RowSelection

#: The columns that a neighbor needs, beyond its identity, to be used as a query. Queries with
#: the same `point_hash` are searched once.
_POINT_COLUMNS = (*FEATURE_COLUMNS, "point_hash")


class TomekLinks(CleaningSampler):
    """Remove rows that are mutual nearest neighbors with a row of another class.

    All tied pairs are links. Only an endpoint in a targeted class is removed.

    {parameters}

    References
    ----------
    Tomek (1976). Two modifications of CNN.

    Examples
    --------
    The rows at 5 and 6 form a link, and 5 is in the majority class.

    >>> df = spark.createDataFrame([(0, 0), (1, 0), (5, 0), (6, 1), (8, 0)], "x int, label int")
    >>> sorted(row.x for row in TomekLinks(feature_cols=["x"]).transform(df).collect())
    [0, 1, 6, 8]
    """

    method = "tomek_links"
    aliases = ("tomek",)

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        return find_tomek_links(cleaning, points)


def find_tomek_links(cleaning: CleaningContext, points: PointSet) -> RowSelection:
    """Select for removal the link endpoints that belong to a targeted class."""
    log_phase("Finding Tomek links")
    search, index = cleaning.search, cleaning.search.build_index(points)
    # Every link has an endpoint outside the majority class, so only those rows are queries.
    *other_classes, majority_class = np.argsort(points.counts, kind="stable").tolist()
    endpoints = _find_link_endpoints(points.get_rows(other_classes), search, index)

    # That omits the queries that are linked only to majority rows. Search back from those rows.
    if any(target != majority_class for target in cleaning.targets):
        queries = drop_duplicate_keys(filter_classes(endpoints, [majority_class]).materialize())
        endpoints = endpoints.union(_find_link_endpoints(queries, search, index))
    rows_to_remove = drop_duplicate_keys(filter_classes(endpoints, cleaning.targets).materialize())
    return RowSelection(cleaning.exclude_emptied_classes(rows_to_remove, points), keep=False)


def _find_link_endpoints(
    queries: MaterializedDataset, search: KnnSearch, index: KnnIndex
) -> MaterializedDataset:
    """Return the other endpoint of each link that has one in `queries`. A row may repeat."""
    # k=2 shows whether the nearest neighbor is tied.
    nearest = search.kneighbors(
        queries, index, k=2, exclude_self=True, neighbor_columns=_POINT_COLUMNS
    ).materialize()
    candidates = nearest.map(_select_untied_other_class_neighbors)

    # Every tied neighbor may be an endpoint, so tied queries need a radius search.
    tied = nearest.filter(_has_tied_nearest).map(_set_radius_to_nearest).materialize()
    if len(tied):
        in_radius = index.find_other_class_within_radius(tied)
        candidates = candidates.union(in_radius.map(_select_candidate_columns))

    # A candidate is linked unless some row is strictly closer to it than its query is.
    # One such row is enough, so `stop_at_k` ends the search at the first.
    candidates = candidates.map(_set_radius_below_distance).materialize()
    closer = search.kneighbors(candidates, index, k=1, exclude_self=True, stop_at_k=True)
    return closer.map(_select_queries_without_neighbor).materialize()


def _has_tied_nearest(batch: ColumnBatch) -> np.ndarray:
    result = KnnResult.from_batch(batch)
    distances = result.squared_distances
    return (distances[:, 0] == distances[:, 1]) & result.neighbors.valid_mask[:, 0]


def _select_untied_other_class_neighbors(batch: ColumnBatch) -> ColumnBatch:
    """Return each query's nearest neighbor and its distance, if untied and of another class."""
    result = KnnResult.from_batch(batch)
    neighbors = result.neighbors
    is_other_class = neighbors["class_index"][:, 0] != result.queries["class_index"]
    is_selected = neighbors.valid_mask[:, 0] & ~_has_tied_nearest(batch) & is_other_class
    selected = neighbors.rows.take(neighbors.index[is_selected, 0])
    return selected.with_columns(query_squared_distance=result.squared_distances[is_selected, 0])


def _set_radius_to_nearest(batch: ColumnBatch) -> ColumnBatch:
    result = KnnResult.from_batch(batch)
    return result.queries.with_columns(squared_radius=result.squared_distances[:, 0])


def _select_candidate_columns(rows: ColumnBatch) -> ColumnBatch:
    return rows.select(*IDENTITY_COLUMNS, "query_squared_distance", optional=_POINT_COLUMNS)


def _set_radius_below_distance(candidates: ColumnBatch) -> ColumnBatch:
    squared_radius = np.nextafter(candidates["query_squared_distance"], -np.inf)
    return candidates.drop("query_squared_distance").with_columns(squared_radius=squared_radius)


def _select_queries_without_neighbor(batch: ColumnBatch) -> ColumnBatch:
    result = KnnResult.from_batch(batch)
    return result.queries.drop("squared_radius").filter(~result.neighbors.valid_mask[:, 0])
