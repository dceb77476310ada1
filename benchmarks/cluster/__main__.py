"""python -m benchmarks.cluster [CHECK...] --data DIR"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.cluster.defaults import SOURCES
from benchmarks.cluster.submit import RESAMPLE_JOB, CheckCall, submit_checks
from benchmarks.cluster.tables import SKEW_TYPES, write_passthrough_table, write_skewed_table
from benchmarks.results import add_memory_check, load_results, save_results
from benchmarks.workloads import ensure_table

CHECK_NAMES = [
    "memory",
    "balance",
    "parallelism",
    "skew",
    "loss",
    "defaults",
    "scaling",
    "leaks",
    "passthrough",
]
_SUBMIT_OPTIONS: dict[str, dict[str, Any]] = {
    # Spark's default configuration, on two cores.
    "passthrough": {"conf": {"spark.sql.shuffle.partitions": "200"}, "master": "local[2]"},
    "parallelism": {
        "conf": {"spark.default.parallelism": "200", "spark.sql.shuffle.partitions": "200"}
    },
}
#: The default METHOD:SEARCH of the `memory` check, by default table.
_MEMORY_METHODS = {
    "m10m": "adasyn:lsh",
    "m10m-carried": "adasyn:lsh",
    "minority2m": "smote:exact",
    "minority2m-carried": "smote:exact",
}
_MEMORY_TARGETS = {
    ("m10m", "adasyn:lsh"): {"pairs per query and search": 25_000, "MiB shuffled": 3584}
}


def _build_sampler_calls(
    check_name: str, options: argparse.Namespace
) -> Iterator[tuple[str, CheckCall]]:
    default_methods = {
        "memory": _MEMORY_METHODS,
        "balance": {"m1m": "adasyn:exact"},
        "parallelism": {"m10m": "adasyn:lsh"},
    }[check_name]
    for table_name in options.table or default_methods:
        table = ensure_table(table_name, options.data, options.shrink)
        for method_spec in options.method or [default_methods.get(table_name, "adasyn:lsh")]:
            method, _, search = method_spec.partition(":")
            arguments = {"table": table, "method": method, "search": search or "auto"}
            if check_name == "memory":
                arguments["max_metrics"] = _MEMORY_TARGETS.get((table_name, method_spec))
            elif check_name == "balance":
                arguments["max_driver_fraction"] = 0.05
            yield f"{check_name}, {table_name}, {method_spec}", (check_name, arguments)


def _build_passthrough_calls(
    options: argparse.Namespace, directory: Path
) -> Iterator[tuple[str, CheckCall]]:
    for minority_fraction in options.minority or [0.01, 0.05]:
        table = write_passthrough_table(
            options.rows, minority_fraction, directory / str(minority_fraction)
        )
        for method in options.method or ["smote", "adasyn"]:
            call_name = (
                f"passthrough, {options.rows:,} rows, {minority_fraction:.0%} minority, {method}"
            )
            yield call_name, ("passthrough", {"table": table, "method": method})


def _build_calls(
    check_name: str, options: argparse.Namespace, directory: Path
) -> Iterator[tuple[str, CheckCall]]:
    if check_name in ("memory", "balance", "parallelism"):
        yield from _build_sampler_calls(check_name, options)
    elif check_name == "passthrough":
        yield from _build_passthrough_calls(options, directory)
    elif check_name == "defaults":
        arguments = {"table": ensure_table("m1m", options.data), "max_broadcast_bytes": 8 << 20}
        for source in SOURCES:
            yield f"defaults, m1m, {source}", (check_name, {"source": source, **arguments})
    elif check_name == "skew":
        for skew in SKEW_TYPES:
            table = write_skewed_table(skew, 1_000_000, directory / skew)
            yield f"skew, {skew}", (check_name, {"table": table})
    else:
        configurations: dict[str, tuple[str, dict[str, object]]] = {
            "loss": ("m1m", {"job_path": RESAMPLE_JOB, "max_broadcast_bytes": 8 << 20}),
            "scaling": ("m1m", {}),
            "leaks": ("small", {"call_count": 100}),
        }
        table_name, arguments = configurations[check_name]
        table = ensure_table(table_name, options.data)
        yield f"{check_name}, {table_name}", (check_name, {"table": table, **arguments})


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster")
    parser.add_argument(
        "checks",
        nargs="*",
        metavar="CHECK",
        help=f"any of {', '.join(CHECK_NAMES)}; all by default",
    )
    parser.add_argument(
        "--data", type=Path, required=True, help="the directory of the benchmark tables"
    )
    parser.add_argument(
        "--table", action="append", help="for memory, balance and parallelism: a benchmark table"
    )
    parser.add_argument(
        "--method",
        action="append",
        help="METHOD; except for passthrough, also METHOD:SEARCH, as in adasyn:lsh",
    )
    parser.add_argument(
        "--rows", type=int, default=5_000_000, help="for passthrough: the row count"
    )
    parser.add_argument(
        "--minority", type=float, action="append", help="for passthrough: the minority fraction"
    )
    parser.add_argument(
        "--shrink",
        type=int,
        default=1,
        metavar="N",
        help="for memory, balance and parallelism: use 1/N of the rows, and record nothing",
    )
    parser.add_argument("--no-record", action="store_true", help="do not update results.json")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECK_NAMES):
        parser.error(f"unknown checks: {', '.join(sorted(unknown))}")
    options.data = options.data.resolve()
    options.data.mkdir(parents=True, exist_ok=True)
    all_passed = True
    for check_name in options.checks or CHECK_NAMES:
        with tempfile.TemporaryDirectory(dir=options.data) as working_directory:
            # Start a cluster per call, so that peak memory is measured independently.
            for call_name, call in _build_calls(check_name, options, Path(working_directory)):
                print(call_name, flush=True)
                submit_options = _SUBMIT_OPTIONS.get(check_name, {})
                directory = Path(tempfile.mkdtemp(dir=working_directory))
                result = submit_checks({call_name: call}, directory, **submit_options)[call_name]
                print(result, flush=True)
                passed = all((result.assertions | result.timing_assertions).values())
                all_passed &= passed
                is_recorded = options.shrink == 1 and not options.no_record
                if passed and check_name == "memory" and is_recorded:
                    save_results(add_memory_check(load_results(), call_name, result.metrics))
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
