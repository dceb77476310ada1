"""An estimate of the work of one neighbor search on dense features, from its sizes alone."""

from dataclasses import dataclass

#: A query is compared with `PAIRS * (row_count / REFERENCE_ROW_COUNT) ** EXPONENT` rows.
REFERENCE_ROW_COUNT = 1_000_000
APPROXIMATE_PAIRS_PER_QUERY = 15_000
APPROXIMATE_EXPONENT = 0.15
EXACT_PAIRS_PER_QUERY = 60_000
EXACT_EXPONENT = 0.35

#: The times are for `REFERENCE_FEATURE_COUNT` features, and are proportional to
#: `n_features + OVERHEAD_FEATURE_COUNT`.
REFERENCE_FEATURE_COUNT = 28
OVERHEAD_FEATURE_COUNT = 8
SECONDS_PER_PAIR = 1e-9
#: The time to scan, shuffle and index a row.
SECONDS_PER_ROW = 25e-6
#: The time to route a query to its shards and to merge its results.
SECONDS_PER_SHARDED_QUERY = 100e-6

#: The bytes that a query and its results add to a shuffle, as a multiple of `row_bytes`.
SHUFFLED_ROWS_PER_QUERY = 7


@dataclass(frozen=True)
class SearchCost:
    pair_count: float = 0.0
    core_seconds: float = 0.0
    shuffled_bytes: float = 0.0

    def __add__(self, other: "SearchCost") -> "SearchCost":
        return SearchCost(
            self.pair_count + other.pair_count,
            self.core_seconds + other.core_seconds,
            self.shuffled_bytes + other.shuffled_bytes,
        )


def _get_feature_factor(n_features: int) -> float:
    return (n_features + OVERHEAD_FEATURE_COUNT) / (
        REFERENCE_FEATURE_COUNT + OVERHEAD_FEATURE_COUNT
    )


def get_pair_seconds(n_features: int) -> float:
    return SECONDS_PER_PAIR * _get_feature_factor(n_features)


def estimate_pair_count(query_count: int, row_count: int, *, is_approximate: bool) -> float:
    reference_pairs, exponent = (
        (APPROXIMATE_PAIRS_PER_QUERY, APPROXIMATE_EXPONENT)
        if is_approximate
        else (EXACT_PAIRS_PER_QUERY, EXACT_EXPONENT)
    )
    pairs_per_query = reference_pairs * (row_count / REFERENCE_ROW_COUNT) ** exponent
    return query_count * min(row_count, pairs_per_query)


def estimate_search_cost(
    query_count: int,
    row_count: int,
    row_bytes: int,
    n_features: int,
    *,
    is_approximate: bool,
    max_broadcast_bytes: int,
) -> SearchCost:
    """Return the cost of searching `row_count` rows of `n_features` dense features."""
    if not query_count:
        return SearchCost()
    pair_count = estimate_pair_count(query_count, row_count, is_approximate=is_approximate)
    is_broadcast = row_count * row_bytes <= max_broadcast_bytes
    query_seconds = 0 if is_broadcast else query_count * SECONDS_PER_SHARDED_QUERY
    core_seconds = _get_feature_factor(n_features) * (
        pair_count * SECONDS_PER_PAIR + row_count * SECONDS_PER_ROW + query_seconds
    )
    shuffled_rows = 0 if is_broadcast else row_count + SHUFFLED_ROWS_PER_QUERY * query_count
    return SearchCost(pair_count, core_seconds, shuffled_rows * row_bytes)
