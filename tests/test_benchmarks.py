"""The benchmark command runs, and its checks detect incorrect results. No time is asserted."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyspark
import pytest

from benchmarks import markdown, results, timing
from benchmarks.baselines import build_feature_matrix
from benchmarks.brute_force import compute_nearest_distances
from benchmarks.case import Baseline, Case, CheckResult, Workload, WorkloadResult
from benchmarks.cases import GROUPS
from benchmarks.cases.samplers import TOMEK_BASELINE, make_growth_case
from benchmarks.checks.rules import check_interpolation, check_tomek_links
from benchmarks.cluster.events import Task
from benchmarks.cluster.parallelism import summarize_large_stages
from benchmarks.context import BenchmarkContext
from benchmarks.generators import generate_manifold
from benchmarks.lower_bounds import list_extra_files
from benchmarks.measure import CaseRunner, Measurement
from benchmarks.selection import CASE_VARIANTS, plan_runs
from benchmarks.timing import Timing, TimingPolicy
from tests.subprocesses import get_clean_environment

pytest.importorskip("imblearn")


def test_a_tiny_case_passes_its_checks_through_each_interface(tmp_path):
    # Spark 3.5 ships without the Connect server.
    interfaces = ["python", "cli", "connect"][: 2 if pyspark.__version__ < "4" else 3]
    json_path = tmp_path / "figures.json"
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "tomek/small",
        "--repeat=1",
        "--shrink=5",
        f"--interfaces={','.join(interfaces)}",
        f"--data={tmp_path}",
        f"--json={json_path}",
    ]
    recorded = results.load_results()
    subprocess.run(command, cwd=Path(__file__).parents[1], env=get_clean_environment(), check=True)

    assert results.load_results() == recorded  # Runs with --shrink are not recorded.
    unlabeled_case, job_case, *other_cases = json.loads(json_path.read_text())["cases"]
    assert job_case["case"] == "tomek/small/job"
    assert job_case["sparkimb"] == unlabeled_case["sparkimb"]
    cases = [unlabeled_case, *other_cases]
    assert [case["case"].partition("@")[2] or "python" for case in cases] == interfaces
    for case in cases:
        count_check, row_check = case["check_results"]
        assert count_check["passed"]
        assert row_check == {
            "passed": True,
            "message": "0 rows differ from the baseline's",
            "metrics": {},
        }


def measure_case(runner, context, case, run_baseline=True):
    timing, result = runner.time_workload(context, case)
    measurement = Measurement(case, timing)
    runner.compare_and_check(context, measurement, result, run_baseline)
    return measurement


def test_baseline_timeout_gives_a_lower_bound_and_no_missed_target(tmp_path):
    workload = Workload("nothing", lambda *_, **__: WorkloadResult())
    case = Case(workload, "small", TOMEK_BASELINE, min_speedup=1e12, has_slow_baseline=True)
    runner = CaseRunner(TimingPolicy(), {}, baseline_timeout=0.01)

    measurement = measure_case(runner, BenchmarkContext(None, tmp_path), case)

    assert measurement.is_target_met is None
    assert "| over 0.01 |" in markdown.format_row(measurement)


@pytest.mark.parametrize(
    ("durations", "expected"),
    [([61], Timing(61, is_cold=True)), ([30, 10, 20], Timing(20, 3)), ([4, 1, 3, 2], Timing(2, 3))],
    ids=["one_long_run", "first_run_counts", "first_run_is_a_warmup"],
)
def test_run_count_depends_on_the_first_duration(monkeypatch, durations, expected):
    remaining, released = list(durations), []
    monkeypatch.setattr(timing, "time_call", lambda function: (function(),) * 2)

    result = TimingPolicy().measure(lambda: remaining.pop(0), released.append)

    assert result == (expected, durations[-1])
    assert released == durations[:-1]


def test_growth_baseline_shares_the_run_on_the_smaller_table(tmp_path):
    tables = []
    workload = Workload("nothing", lambda _, table, **__: tables.append(table) or WorkloadResult())
    runner, context = CaseRunner(TimingPolicy(1), {}), BenchmarkContext(None, tmp_path)

    smaller = measure_case(runner, context, Case(workload, "small-minority"))
    larger = measure_case(runner, context, make_growth_case(workload, "small", "small-minority", 2))

    assert larger.baseline is smaller.sparkimb
    assert tables == ["small-minority"] * 2 + ["small"] * 2


def test_skipped_baseline_reuses_its_recorded_time(tmp_path):
    workload = Workload("nothing", lambda *_, **__: WorkloadResult())
    case = Case(workload, "small", Baseline("peer", pytest.fail), min_speedup=2, label="peer")
    recorded = results.add_baseline({}, case, Timing(309.2, recall=0.9912))
    runner = CaseRunner(TimingPolicy(), results.get_recorded_baselines(recorded))

    measurement = measure_case(runner, BenchmarkContext(None, tmp_path), case, run_baseline=False)

    assert measurement.baseline == Timing(309, recall=0.991, is_reused=True)
    assert measurement.is_target_met


def test_case_names_are_unique_and_every_run_has_an_unlabeled_case():
    names = [case.name for case in CASE_VARIANTS]

    assert len(set(names)) == len(names)
    assert {case.run_name for case in CASE_VARIANTS} <= set(names)


def test_plan_runs_a_baseline_before_the_case_that_needs_it():
    case = next(case for case in CASE_VARIANTS if case.name == "adasyn-lsh/m30m/growth")

    assert [run[0].name for run in plan_runs([case], [])] == ["adasyn-lsh/m30m"]
    assert [run[0].name for run in plan_runs([case], [case.name])] == [
        "adasyn-lsh/m10m",
        "adasyn-lsh/m30m",
    ]


@pytest.mark.parametrize(("n_probes", "is_exact"), [(1, False), (44, True)])
def test_faiss_recall_is_one_only_if_every_list_is_probed(n_probes, is_exact):
    faiss_peer = pytest.importorskip("benchmarks.jobs.faiss_peer", exc_type=ModuleNotFoundError)
    x, searches = generate_manifold(2000, 8, 8, 0.05)[0], []  # An index of 44 lists.

    faiss_peer.FaissNeighbors(6, n_probes, searches.append).fit(x).kneighbors(x[:100])

    assert (searches[0].compute_recall() == 1) == is_exact


def test_floor_adds_the_whole_files_that_fit_in_the_synthetic_rows(tmp_path):
    # A 5% minority adds 90% of the rows.
    assert len(list_extra_files(BenchmarkContext(None, tmp_path), "small")) == 7


@pytest.mark.parametrize("name", ["categories1m", "topics1m"])
def test_chunked_table_has_distinct_rows_and_consecutive_ids(tmp_path, name):
    rows = BenchmarkContext(None, tmp_path, shrink_factor=500).read_arrow(name)
    x = build_feature_matrix(rows)

    assert rows["id"].to_pylist() == list(range(2000))
    assert 70 < sum(rows["label"].to_pylist()) < 130
    assert (compute_nearest_distances(x, x[:100], 2)[:, 1] > 0).all()


def test_parallelism_check_ignores_stages_with_under_a_tenth_of_the_work():
    stages_and_seconds = [(0, 0.9), (1, 6.0), (1, 2.0), (2, 1.1)]
    tasks = [Task(0, stage, "0", seconds, False, 0) for stage, seconds in stages_and_seconds]

    summaries = [tuple(stage.values()) for stage in summarize_large_stages(tasks)]

    assert summaries == [(1, 2, 0.8, 0.75), (2, 1, 0.11, 1.0)]


def test_brute_force_checks_fail_on_incorrect_rows(spark, tmp_path):
    context = BenchmarkContext(spark, tmp_path, shrink_factor=50)
    rows = context.read("plain")
    shifted = rows.withColumn("x0", rows["x0"] + 0.1)
    assert not check_interpolation(context, "plain", SimpleNamespace(data=shifted), None).passed
    assert not check_tomek_links(context, "plain", SimpleNamespace(data=rows), None).passed


@pytest.mark.parametrize(
    "path", results.PAGE_PATHS, ids=lambda path: str(path.relative_to(Path(__file__).parents[1]))
)
def test_page_matches_the_recorded_results(path):
    page = path.read_text(encoding="utf-8")

    assert page.count("<!-- results:") == page.count("<!-- end -->") > 0
    assert page == results.render_page(page, results.load_results()), (
        "Run `python -m benchmarks.results`."
    )


def test_readme_lists_every_target():
    readme = results.RESULTS_PATH.with_name("README.md").read_text(encoding="utf-8")

    assert [case.name for case in GROUPS["targets"] if f"| `{case.name}` |" not in readme] == []


TOMEK_CASE = Case(Workload("tomek", print), "m200k", TOMEK_BASELINE)
PAGE_TEMPLATE = """<!-- results: baseline_seconds sparkimb_seconds speedup -->

| Case | Baseline | sparkimb | Speedup |
| --- | --- | --- | --- |
| `tomek/m200k` | {} |

<!-- end -->
"""


@pytest.mark.parametrize(
    ("fields", "expected_cells"),
    [
        ({"baseline": Timing(1203.4)}, "1,203 | 4.0 | 300"),
        ({"baseline": Timing(2.0), "sparkimb": Timing(4.01, 3)}, "2.0 | 4.0 † | 0.5"),
        (
            {"baseline": Timing(8.0), "sparkimb": Timing(4.01, is_cold=True)},
            "8.0 | 4.0, cold | 2.0",
        ),
        ({"baseline": Timing(120, timed_out=True)}, "over 120 | 4.0 | -"),
        ({"baseline": Timing(80, is_reused=True)}, "(80) | 4.0 | 20.0"),
        ({"check_results": [CheckResult(False, "incorrect rows")]}, "80 | 8.0 | 10"),
    ],
    ids=["single_run", "median", "cold", "baseline_timeout", "baseline_reused", "failed_check"],
)
def test_measurement_updates_its_row(tmp_path, monkeypatch, fields, expected_cells):
    page_path = tmp_path / "page.md"
    page_path.write_text(PAGE_TEMPLATE.format("- | - | -"), encoding="utf-8")
    monkeypatch.setattr(results, "RESULTS_PATH", tmp_path / "results.json")
    monkeypatch.setattr(results, "PAGE_PATHS", [page_path])
    previous = {
        "tomek/m200k": {"baseline_seconds": 80, "sparkimb_seconds": 8.0, "speedup": 10},
        "smote/m1m": {"sparkimb_seconds": 5.0},
    }

    measurement = Measurement(TOMEK_CASE, **{"sparkimb": Timing(4.01)} | fields)
    results.save_results(results.add_measurement(previous, measurement))

    assert page_path.read_text(encoding="utf-8") == PAGE_TEMPLATE.format(expected_cells)
    assert results.load_results()["smote/m1m"] == previous["smote/m1m"]


def test_check_metrics_are_recorded():
    check_results = [CheckResult(True, "", {"recall": 0.99349})]
    measurement = Measurement(TOMEK_CASE, Timing(4.01), check_results=check_results)

    assert results.add_measurement({}, measurement) == {
        "tomek/m200k": {"sparkimb_seconds": 4.0, "recall": 0.993}
    }


def test_row_with_an_unknown_key_is_an_error():
    with pytest.raises(KeyError, match="tomek/typo"):
        results.render_page(PAGE_TEMPLATE.replace("m200k", "typo").format("- | - | -"), {})


def test_memory_check_records_the_highest_peak_of_each_role():
    metrics = {
        "seconds": 12.34,
        "pairs compared": 1000,
        "MiB shuffled": 7,
        "peak MiB, driver Python": [200],
        "peak MiB, Python workers": [600, 500],
        "peak MiB, executor JVMs": [2700, 2600],
    }

    record = results.add_memory_check({}, "memory", metrics)["memory"]

    assert (record["driver_mib"], record["worker_mib"], record["executor_mib"]) == (200, 600, 2700)
