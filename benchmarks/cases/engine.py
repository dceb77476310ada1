"""The targets of the neighbor engine: against the faiss peer, the release, the floor and itself."""

from typing import Any

import sparkimb
from benchmarks.case import Baseline, Case, SelfTimedJob, Workload
from benchmarks.cases import cleaners, oversamplers
from benchmarks.cases.samplers import (
    ADASYN,
    ADASYN_BASELINE,
    ADASYN_LSH,
    BORDERLINE,
    BORDERLINE_LSH,
    CLEANING_CHECKS,
    OVERSAMPLING_CHECKS,
    RANDOM_OVER,
    RANDOM_UNDER,
    SMOTE,
    TOMEK,
    UNDERSAMPLING_CHECKS,
    make_growth_case,
    make_sampler_workload,
)
from benchmarks.lower_bounds import BARE_SCRIPT, FLOOR, ONE_ROW_JOB
from benchmarks.measure import BASELINE_EQUIVALENT_PARAMS, make_scaling_baseline

SMOTE_LSH = make_sampler_workload("smote-lsh", sparkimb.SMOTE, search="lsh")
TOMEK_LSH = make_sampler_workload("tomek-lsh", sparkimb.TomekLinks, search="lsh")
ENN_LSH = make_sampler_workload("enn-lsh", sparkimb.EditedNearestNeighbours, search="lsh")
SMOTE_EXACT = make_sampler_workload("smote-exact", sparkimb.SMOTE, search="exact")
ADASYN_EXACT = make_sampler_workload("adasyn-exact", sparkimb.ADASYN, search="exact")
TOMEK_EXACT = make_sampler_workload("tomek-exact", sparkimb.TomekLinks, search="exact")

_LSH_GROWTH, _EXACT_GROWTH = 11, 16


def _make_faiss_case(workload: Workload, table: str, sampler_name: str, speedup: float) -> Case:
    job = SelfTimedJob("benchmarks.jobs.faiss_peer", {"sampler_name": sampler_name})
    baseline = Baseline(f"faiss peer {sampler_name}", job=job)
    return Case(workload, table, baseline, min_speedup=speedup, label="faiss")


def _make_release_case(workload: Workload, sampler_name: str, **params: Any) -> Case:
    arguments = {"sampler_name": sampler_name, "params": BASELINE_EQUIVALENT_PARAMS | params}
    job = SelfTimedJob("benchmarks.jobs.release", arguments, uses_release=True)
    baseline = Baseline(f"the release's {workload.name}", job=job)
    return Case(workload, "m10m", baseline, min_speedup=2, label="release")


def _make_floor_case(workload: Workload, table: str, max_time_ratio: float) -> Case:
    return Case(workload, table, FLOOR, max_time_ratio=max_time_ratio, label="floor")


#: The samplers that another module does not already run on `small`.
_SMALL_TABLE_CHECKS = {
    BORDERLINE: OVERSAMPLING_CHECKS,
    RANDOM_OVER: OVERSAMPLING_CHECKS,
    RANDOM_UNDER: UNDERSAMPLING_CHECKS,
    oversamplers.KMEANS: OVERSAMPLING_CHECKS,
    oversamplers.SMOTE_TOMEK: oversamplers.SIZE_CHECKS,
    oversamplers.SMOTE_ENN: oversamplers.SIZE_CHECKS,
    cleaners.ENN: CLEANING_CHECKS,
    cleaners.RENN: CLEANING_CHECKS,
    cleaners.ALL_KNN: CLEANING_CHECKS,
    cleaners.NCR: CLEANING_CHECKS,
    cleaners.NEAR_MISS: UNDERSAMPLING_CHECKS,
}

TARGET_CASES = [
    _make_faiss_case(ADASYN_LSH, "m10m", "ADASYN", 2.5),
    _make_faiss_case(BORDERLINE_LSH, "m10m", "BorderlineSMOTE", 2.5),
    _make_faiss_case(ADASYN_LSH, "m1m", "ADASYN", 1.2),
    _make_release_case(ADASYN_EXACT, "ADASYN", search="exact"),
    _make_release_case(TOMEK_EXACT, "TomekLinks", search="exact"),
    _make_faiss_case(ENN_LSH, "m1m", "EditedNearestNeighbours", 2),
    _make_floor_case(SMOTE_LSH, "m10m", 1.5),
    _make_faiss_case(SMOTE, "m1m", "SMOTE", 1),
    # Either of these two meets the target for `wide`.
    Case(ADASYN, "wide", ADASYN_BASELINE, min_speedup=1, checks=OVERSAMPLING_CHECKS),
    _make_floor_case(ADASYN, "wide", 1.3),
    *(
        Case(
            workload,
            "m1m-carried",
            make_scaling_baseline("m1m", workload),
            max_time_ratio=1.3,
            checks=OVERSAMPLING_CHECKS,
        )
        for workload in (SMOTE, ADASYN)
    ),
    *(
        _make_floor_case(workload, table, 1.3)
        for table in ("passthrough", "many-partitions")
        for workload in (SMOTE, ADASYN)
    ),
    *(
        Case(SMOTE, table, BARE_SCRIPT, max_time_ratio=1.5, interface="cli", label="script")
        for table in ("small", "m1m")
    ),
    *(
        Case(workload, "small", ONE_ROW_JOB, max_time_ratio=15, label="job")
        for workload in (SMOTE, ADASYN, TOMEK, *_SMALL_TABLE_CHECKS)
    ),
    *(
        make_growth_case(workload, "m10m", "m1m", _LSH_GROWTH)
        for workload in (SMOTE_LSH, ADASYN_LSH, BORDERLINE_LSH)
    ),
    *(
        make_growth_case(workload, "m10m", "m1m", _EXACT_GROWTH)
        for workload in (ADASYN_EXACT, TOMEK_EXACT)
    ),
    make_growth_case(ADASYN_LSH, "m30m", "m10m", 3.6),
    make_growth_case(ADASYN, "categories1m", "categories100k", 20),
    make_growth_case(ADASYN, "topics1m", "topics100k", 20),
]

CASES = [
    *TARGET_CASES,
    # No other target needs these two runs on m10m.
    make_growth_case(SMOTE_EXACT, "m10m", "m1m", _EXACT_GROWTH),
    make_growth_case(TOMEK_LSH, "m10m", "m1m", _LSH_GROWTH),
    # The unlabeled cases, which check the results.
    *(Case(workload, "small", checks=checks) for workload, checks in _SMALL_TABLE_CHECKS.items()),
    *(
        Case(workload, "m10m", checks=OVERSAMPLING_CHECKS)
        for workload in (SMOTE_LSH, SMOTE_EXACT, ADASYN_LSH, ADASYN_EXACT, BORDERLINE_LSH)
    ),
    *(Case(workload, "m10m", checks=CLEANING_CHECKS) for workload in (TOMEK_LSH, TOMEK_EXACT)),
    Case(ADASYN_LSH, "m30m", checks=OVERSAMPLING_CHECKS),
    Case(ENN_LSH, "m1m", checks=CLEANING_CHECKS),
    *(
        Case(ADASYN, table, checks=OVERSAMPLING_CHECKS)
        for table in ("categories100k", "categories1m", "topics100k", "topics1m")
    ),
]
