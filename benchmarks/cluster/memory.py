"""Check that resampling fits fixed heaps and 700 MiB per Python process.

It also counts what the cost model predicts: pairs compared and bytes shuffled. Linux only.
"""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
from pyspark.sql import SparkSession

from benchmarks.cluster.cluster_check import ClusterCheckResult, run_sampler
from benchmarks.cluster.events import EventLog
from benchmarks.cluster.pairs import PairCounter
from benchmarks.cluster.processes import find_executors, find_python_workers, get_driver_process

_MAX_PYTHON_MIB = 700
#: The number of searches whose queries are the minority rows, by method.
_SEARCH_COUNTS = {"smote": 1, "adasyn": 2, "borderline_smote": 2}


def _read_peak_mib(process: psutil.Process) -> int:
    """Read the kernel's high-water mark, which includes peaks between polls."""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(match[1]) >> 10
    return 0


def run_check(
    spark: SparkSession,
    method: str,
    max_metrics: dict[str, float] | None = None,
    **sampler_arguments: Any,
) -> ClusterCheckResult:
    """`max_metrics` has the targets, by metric name."""
    driver = get_driver_process(spark)
    events = EventLog(spark)
    peaks: dict[str, dict[int, int]] = defaultdict(dict)
    pair_counter = PairCounter()
    start = perf_counter()
    with pair_counter.instrument(spark), ThreadPoolExecutor(1) as thread_pool:
        future = thread_pool.submit(run_sampler, spark, method=method, **sampler_arguments)
        is_done = False
        while not is_done:
            is_done = bool(wait([future], timeout=0.5).done)
            processes_by_role = {
                "driver Python": [psutil.Process()],
                "driver JVM": [driver],
                "executor JVMs": find_executors(driver),
                "Python workers": find_python_workers(driver),
            }
            for role, processes in processes_by_role.items():
                for process in processes:
                    if peak := _read_peak_mib(process):
                        peaks[role][process.pid] = peak
    result = future.result()
    result.metrics |= {
        "seconds": round(perf_counter() - start, 1),
        "pairs compared": pair_counter.get_counts_by_task().total(),
        "MiB shuffled": sum(task.shuffled_bytes for task in events.get_tasks()) >> 20,
    }
    if method in _SEARCH_COUNTS:
        query_count = _SEARCH_COUNTS[method] * min(result.metrics["before"].values())
        result.metrics["pairs per query and search"] = (
            result.metrics["pairs compared"] // query_count
        )
    for name, maximum in (max_metrics or {}).items():
        result.targets[f"at most {maximum:,} {name}"] = result.metrics[name] <= maximum
    for role, peaks_by_pid in peaks.items():
        result.metrics[f"peak MiB, {role}"] = sorted(peaks_by_pid.values(), reverse=True)
    result.assertions |= {
        f"the driver's Python stays under {_MAX_PYTHON_MIB} MiB": max(
            peaks["driver Python"].values()
        )
        < _MAX_PYTHON_MIB,
        f"each Python worker stays under {_MAX_PYTHON_MIB} MiB": max(
            peaks["Python workers"].values()
        )
        < _MAX_PYTHON_MIB,
        "no task fails": not any(task.failed for task in events.get_tasks()),
    }
    return result
