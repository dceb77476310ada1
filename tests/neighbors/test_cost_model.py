from dataclasses import astuple

import pytest

from sparkimb.neighbors.cost_model import estimate_search_cost


@pytest.mark.parametrize(
    ("query_count", "row_count", "n_features", "is_approximate", "expected"),
    [
        # 15,000 pairs a query; 1.5 s of pairs, 25 s of rows and 10 s of queries.
        (100_000, 10**6, 28, True, (1.5e9, 36.5, 1.7e8)),
        # 60,000 pairs a query; 64 features double the times.
        (100_000, 10**6, 64, False, (6e9, 82, 1.7e8)),
        # 100 ** 0.15 = 1.9953 and 100 ** 0.35 = 5.0119.
        (10**6, 10**8, 28, True, (2.9929e10, 2629.93, 1.07e10)),
        (10**6, 10**8, 28, False, (3.0071e11, 2900.7, 1.07e10)),
        # Every pair is compared, and the rows are exactly max_broadcast_bytes.
        (10**6, 1_000, 28, False, (1e9, 1.025, 0)),
        (0, 10**6, 28, False, (0, 0, 0)),
    ],
)
def test_cost_equals_hand_calculation(query_count, row_count, n_features, is_approximate, expected):
    cost = estimate_search_cost(
        query_count,
        row_count,
        100,
        n_features,
        is_approximate=is_approximate,
        max_broadcast_bytes=100_000,
    )

    assert astuple(cost) == pytest.approx(expected, rel=1e-4)
