import pytest

import sparkimb
from sparkimb.sampling.planning import plan_steps
from sparkimb.sampling.registry import get_sampler_classes
from sparkimb.sampling.search_planning import _list_searches, estimate_searches, plan_searches

CLASS_COUNTS = {"a": 100, "b": 30, "c": 10}


def describe_search(search):
    bound, iterations = "<=" * search.is_upper_bound, "+" * search.has_iterations
    return f"{bound}{search.query_count}x{search.row_count}{iterations}"


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("RandomOverSampler", {"shrinkage": 1.0}, ""),
        ("SMOTE", {}, "30x30 10x10"),
        ("SMOTE", {"sampling_strategy": {"b": 30, "c": 14}}, "4x10"),
        ("KMeansSMOTE", {}, "<=30x30 <=10x10"),
        ("ADASYN", {}, "40x140 <=30x30 <=10x10"),
        ("BorderlineSMOTE", {"kind": "borderline-2"}, "<=80x140"),
        ("NearMiss", {}, "130x10"),
        ("NearMiss", {"version": 3, "n_neighbors_ver3": 4}, "10x100 10x30 <=70x10"),
        ("TomekLinks", {"sampling_strategy": "majority"}, "<=80x140"),
        ("TomekLinks", {}, "<=160x140"),
        ("EditedNearestNeighbours", {}, "130x140"),
        ("EditedNearestNeighbours", {"sampling_strategy": []}, ""),
        ("AllKNN", {"sampling_strategy": ["b"]}, "30x140+"),
        ("NeighbourhoodCleaningRule", {}, "140x140"),
        ("CondensedNearestNeighbour", {"variant": "one_pass"}, "130x12"),
        ("OneSidedSelection", {}, "<=160x140 130x12+"),
        # The last step of a chain.
        ("SMOTEENN", {}, "300x300"),
        ("SamplerChain", {"steps": ["rus", "enn"]}, "20x30"),
        ("SamplerChain", {"steps": ["tomek", "smote"]}, "<=30x30 <=10x10"),
    ],
)
def test_searches_follow_from_class_counts(name, params, expected):
    *_, last_step = plan_steps(getattr(sparkimb, name)(**params), CLASS_COUNTS)

    assert " ".join(map(describe_search, plan_searches(last_step))) == expected


def test_every_sampler_that_reads_features_describes_its_searches():
    fallback = _list_searches.dispatch(object)

    assert [
        sampler_class.method
        for sampler_class in get_sampler_classes().values()
        if sampler_class.reads_features and _list_searches.dispatch(sampler_class) is fallback
    ] == ["smote_enn", "smote_tomek"]  # These are planned as their steps.


@pytest.mark.parametrize(
    ("params", "pairs_per_query"),
    [({}, 15_000), ({"search": "exact"}, 60_000), ({"recall": 1.0}, 60_000)],
)
def test_search_mode_selects_the_model(params, pairs_per_query):
    (estimate,) = estimate_searches(sparkimb.SMOTE(**params), {0: 10**7, 1: 10**6}, 100, 28)

    assert estimate.cost.pair_count == 10**6 * pairs_per_query
