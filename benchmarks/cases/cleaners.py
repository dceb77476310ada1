"""The editing rules and NearMiss, against imbalanced-learn."""

import sparkimb
from benchmarks.case import Case
from benchmarks.cases.samplers import (
    SAME_ROWS_CHECKS,
    make_imblearn_baseline,
    make_sampler_workload,
)

ENN = make_sampler_workload("enn", sparkimb.EditedNearestNeighbours)
RENN = make_sampler_workload("renn", sparkimb.RepeatedEditedNearestNeighbours)
ALL_KNN = make_sampler_workload("all-knn", sparkimb.AllKNN)
NCR = make_sampler_workload("ncr", sparkimb.NeighbourhoodCleaningRule)
NEAR_MISS = make_sampler_workload("near-miss", sparkimb.NearMiss)
NEAR_MISS_3 = make_sampler_workload("near-miss-3", sparkimb.NearMiss, version=3)

RENN_BASELINE = make_imblearn_baseline("RepeatedEditedNearestNeighbours")

CASES = [
    Case(
        ENN,
        "m200k",
        make_imblearn_baseline("EditedNearestNeighbours"),
        min_speedup=4,
        checks=SAME_ROWS_CHECKS,
    ),
    Case(
        RENN, "m200k", RENN_BASELINE, min_speedup=1, checks=SAME_ROWS_CHECKS, has_slow_baseline=True
    ),
    Case(
        ALL_KNN, "m200k", make_imblearn_baseline("AllKNN"), min_speedup=1, checks=SAME_ROWS_CHECKS
    ),
    Case(
        NCR,
        "m200k",
        make_imblearn_baseline("NeighbourhoodCleaningRule"),
        min_speedup=1,
        checks=SAME_ROWS_CHECKS,
    ),
    Case(
        NEAR_MISS,
        "m200k",
        make_imblearn_baseline("NearMiss"),
        min_speedup=1,
        checks=SAME_ROWS_CHECKS,
    ),
    Case(
        NEAR_MISS_3,
        "m200k",
        make_imblearn_baseline("NearMiss-3"),
        min_speedup=1,
        checks=SAME_ROWS_CHECKS,
    ),
]
