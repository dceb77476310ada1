"""Time sparkimb and its baselines in one run, and check its results.

The exit status is 1 if a check fails or a case raises. A missed target shows only in the table.
Each passing full-size case updates benchmarks/results.json and the tables generated from it.
"""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path

from benchmarks.benchmark_run import BenchmarkRun
from benchmarks.case import Case
from benchmarks.cases import CASES, GROUPS
from benchmarks.interfaces import INTERFACES
from benchmarks.measure import CaseRunner
from benchmarks.results import get_recorded_baselines, load_results
from benchmarks.selection import matches_filter, plan_runs, select_variants
from benchmarks.timing import MAX_WARMUP_SECONDS, Timing, TimingPolicy


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filters",
        nargs="*",
        help=f"a group ({', '.join(GROUPS)}), a workload, a table, WORKLOAD/TABLE or "
        "WORKLOAD/TABLE/LABEL; * is a wildcard",
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="FILTER", help="exclude these cases"
    )
    parser.add_argument(
        "--interfaces",
        type=lambda text: text.split(","),
        metavar=",".join(INTERFACES),
        help="interfaces for every selected case. Default: the case's own, and all three for the "
        "group 'interfaces', which a run with no filter includes",
    )
    parser.add_argument(
        "--repeat",
        type=int,
        default=TimingPolicy.repeat,
        metavar="N",
        help=f"median of N runs, unless the first exceeds {TimingPolicy.max_repeated_seconds} s",
    )
    parser.add_argument(
        "--quick", action="store_true", help=f"repeat no run that exceeds {MAX_WARMUP_SECONDS} s"
    )
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="use 1/N of the rows, for a smoke test"
    )
    parser.add_argument(
        "--data", type=Path, default=Path("out/tables"), help="where tables are generated"
    )
    parser.add_argument(
        "--large", action="store_true", help="also run the cases on ten million rows or more"
    )
    parser.add_argument(
        "--release",
        type=lambda text: Path(text).resolve(),
        metavar="DIRECTORY",
        help="a checkout of the release, without which that baseline is not run",
    )
    parser.add_argument(
        "--slow-baselines",
        action="store_true",
        help="also run the exact imbalanced-learn baselines that take over two minutes",
    )
    parser.add_argument(
        "--baseline-timeout",
        type=float,
        metavar="SECONDS",
        help="run slow baselines as subprocesses with this timeout",
    )
    parser.add_argument(
        "--reuse-over",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="do not run a baseline whose recorded time exceeds SECONDS; use that time",
    )
    parser.add_argument(
        "--no-baselines", action="store_true", help="run no baseline; use any recorded time"
    )
    parser.add_argument(
        "--lower-bounds",
        action="store_true",
        help="also time Spark's scan, transfer to Python and write of each table",
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the measurements after every case"
    )
    parser.add_argument("--no-record", action="store_true", help="do not update results.json")
    parser.add_argument("--list", action="store_true", help="list the selected cases and exit")
    return parser


def _select_cases(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Case]:
    cases = [case for case in CASES if args.large or not case.is_large]
    for patterns, candidates in [(args.filters, cases), (args.skip, CASES)]:
        for pattern in patterns:
            if not any(matches_filter(case, pattern) for case in candidates):
                parser.error(f"no case matches {pattern!r}: see --list, with or without --large")
    cases = [
        case for case in cases if not any(matches_filter(case, pattern) for pattern in args.skip)
    ]
    if not (variants := select_variants(cases, args.filters, args.interfaces)):
        parser.error("--skip and --interfaces exclude every selected case")
    return variants


def _should_run_baseline(
    case: Case, args: argparse.Namespace, recorded_baselines: Mapping[str, Timing]
) -> bool:
    if not case.baseline or args.no_baselines:
        return False
    if case.baseline.job and case.baseline.job.uses_release and not args.release:
        return False
    if case.name in recorded_baselines and recorded_baselines[case.name].seconds > args.reuse_over:
        return False
    return bool(args.slow_baselines or args.baseline_timeout or not case.has_slow_baseline)


def main() -> int:
    parser = _build_parser()
    args = parser.parse_intermixed_args()
    if min(args.repeat, args.shrink) < 1:
        parser.error("--repeat and --shrink must be at least 1")
    if not set(args.interfaces or []) <= set(INTERFACES):
        parser.error(f"--interfaces must be a subset of {','.join(INTERFACES)}")
    if args.release and not (args.release / "sparkimb" / "__init__.py").is_file():
        parser.error(f"--release must be a checkout of sparkimb; got {args.release}")
    cases = _select_cases(parser, args)
    if args.list:
        print(*(case.name for case in cases), sep="\n")
        return 0

    recorded_baselines = get_recorded_baselines(load_results()) if args.shrink == 1 else {}
    compared_names = {
        case.name for case in cases if _should_run_baseline(case, args, recorded_baselines)
    }
    policy = (
        TimingPolicy(args.repeat, MAX_WARMUP_SECONDS) if args.quick else TimingPolicy(args.repeat)
    )
    runner = CaseRunner(policy, recorded_baselines, args.baseline_timeout, args.release)
    passed = BenchmarkRun(runner, compared_names, args).execute(plan_runs(cases, compared_names))
    return 0 if passed else 1
