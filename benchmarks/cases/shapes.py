"""SMOTE, ADASYN and Tomek links on edge-case tables, against imbalanced-learn's equivalents."""

from collections.abc import Iterator

from benchmarks.case import Case
from benchmarks.cases import samplers
from benchmarks.checks.rules import check_interpolation, check_tomek_links
from benchmarks.shapes import SHAPES


def _make_cases(table: str) -> Iterator[Case]:
    smote_baseline = (
        samplers.make_imblearn_baseline("SMOTENC")
        if table == "strings"
        else samplers.SMOTE_BASELINE
    )
    yield Case(
        samplers.SMOTE,
        table,
        smote_baseline,
        checks=[*samplers.OVERSAMPLING_CHECKS, check_interpolation],
    )
    yield Case(
        samplers.ADASYN,
        table,
        samplers.ADASYN_BASELINE,
        checks=[*samplers.OVERSAMPLING_CHECKS, check_interpolation],
    )
    is_csr = table in ("strings", "text")
    yield Case(
        samplers.TOMEK,
        table,
        samplers.TOMEK_BASELINE,
        checks=[*samplers.SAME_ROWS_CHECKS, check_tomek_links],
        has_slow_baseline=is_csr,
    )


CASES = [case for table in SHAPES for case in _make_cases(table)]
