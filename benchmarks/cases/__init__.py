"""All cases and their named groups. Each feature has one module of cases."""

from benchmarks.cases import (
    cleaners,
    engine,
    ensembles,
    metrics,
    ml,
    neighbors,
    outliers,
    oversamplers,
    samplers,
    shapes,
    splits,
)

CASES = [
    *samplers.CASES,
    *engine.CASES,
    *oversamplers.CASES,
    *cleaners.CASES,
    *neighbors.CASES,
    *metrics.CASES,
    *splits.CASES,
    *ml.CASES,
    *outliers.CASES,
    *ensembles.CASES,
    *shapes.CASES,
]

#: These also run through the command line and Spark Connect, unless --interfaces is set.
REPRESENTATIVE = [
    "smote/small",
    "smote/m1m",
    "adasyn/m1m",
    "tomek/m200k",
    "evaluate/scores1m",
]

GROUPS = {
    "engine": [*engine.TARGET_CASES, *neighbors.ACCURACY_CASES],
    "targets": [case for case in CASES if case.min_speedup or case.max_time_ratio],
    "oversamplers": oversamplers.CASES,
    "shapes": shapes.CASES,
    "families": neighbors.HASH_FAMILY_CASES,
    "cleaners": cleaners.CASES,
    "ml": ml.CASES,
    "outliers": outliers.CASES,
    "ensembles": ensembles.CASES,
    "interfaces": [case for case in CASES if case.name in REPRESENTATIVE],
}
