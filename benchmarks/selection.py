"""Selects cases by name, and orders them so that each workload runs once on a table."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from benchmarks.case import Case
from benchmarks.cases import CASES, GROUPS, REPRESENTATIVE
from benchmarks.interfaces import INTERFACES, adapt_to_interface

#: Every case, through each interface that supports it.
CASE_VARIANTS = [
    variant
    for interface in INTERFACES
    for case in CASES
    if (variant := adapt_to_interface(case, interface))
]


def matches_filter(case: Case, pattern: str) -> bool:
    if pattern in GROUPS:
        return case in GROUPS[pattern]
    names = (case.name, case.run_name, case.workload.name, case.table)
    return any(fnmatchcase(name, pattern) for name in names)


def select_variants(
    cases: Sequence[Case], filters: Sequence[str], interfaces: Sequence[str] | None
) -> list[Case]:
    def get_interfaces(case: Case) -> Sequence[str]:
        is_representative = case.name in REPRESENTATIVE and (not filters or "interfaces" in filters)
        return interfaces or (INTERFACES if is_representative else [case.interface])

    return [
        variant
        for case in cases
        if any(matches_filter(case, pattern) for pattern in filters or ["*"])
        for interface in get_interfaces(case)
        if (variant := adapt_to_interface(case, interface))
    ]


def plan_runs(selected: Sequence[Case], compared_names: Collection[str]) -> list[list[Case]]:
    """Return, for each run of a workload, all the cases that share it, the unlabeled one first.

    If a case in `compared_names` has another run as its baseline, that run precedes it.
    """
    runs: dict[str, list[Case]] = {}

    def add_run(run_name: str) -> None:
        cases = [case for case in CASE_VARIANTS if case.run_name == run_name]
        for case in cases:
            if case.name in compared_names and case.baseline_run_name:
                add_run(case.baseline_run_name)
        if cases:
            runs.setdefault(run_name, sorted(cases, key=lambda case: bool(case.label)))

    for case in selected:
        add_run(case.run_name)
    # Connect cases run last, because a process cannot switch back to a classic session.
    return sorted(runs.values(), key=lambda run: (run[0].interface == "connect", run[0].is_large))
