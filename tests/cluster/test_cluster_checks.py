"""A small version of each cluster check, all on one cluster of two executor processes."""

import sys

import pytest

from benchmarks.cluster.submit import RESAMPLE_JOB, submit_checks
from benchmarks.cluster.tables import SKEW_TYPES, write_skewed_table
from benchmarks.generators import generate_manifold
from benchmarks.workloads import write_table
from tests.subprocesses import FAST_STARTUP_JVM_OPTIONS

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc"),
]

ROW_COUNT = 20_000
SOURCES = ("files", "copied")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    plain_path, tiny_path = directory / "plain", directory / "tiny"
    write_table(generate_manifold(ROW_COUNT, 12, 6, 0.05), plain_path, file_count=2)
    write_table(generate_manifold(1_000, 12, 6, 0.1), tiny_path, file_count=2)
    # The minority fits under this limit, but the table does not.
    sharded_params = {"max_broadcast_bytes": 1 << 19}
    # Enough queries for the distributed plan, but too few IVF clusters to prune as many pairs.
    skew_params = {"max_broadcast_bytes": 1 << 20, "max_pair_fraction": 0.2}
    tiny_params = {"max_broadcast_bytes": 1 << 12}
    calls = {
        "leaks": ("leaks", {"table": tiny_path, "call_count": 5}),
        "memory": ("memory", {"table": plain_path, "method": "smote", **sharded_params}),
        "balance": ("balance", {"table": plain_path, "method": "adasyn", **sharded_params}),
        **{
            skew: (
                "skew",
                {
                    "table": write_skewed_table(skew, ROW_COUNT, directory / skew, 0.3),
                    **skew_params,
                },
            )
            for skew in SKEW_TYPES
        },
        "loss": (
            "loss",
            {"job_path": RESAMPLE_JOB, "table": tiny_path, "max_broadcast_bytes": 1 << 12},
        ),
        **{
            f"defaults, {source}": (
                "defaults",
                {"table": tiny_path, "source": source, **tiny_params},
            )
            for source in SOURCES
        },
        "scaling": ("scaling", {"table": tiny_path}),
    }
    conf = {
        f"spark.{role}.extraJavaOptions": f"{FAST_STARTUP_JVM_OPTIONS} -XX:+UseSerialGC"
        for role in ("driver", "executor")
    }
    return submit_checks(calls, directory, conf | {"spark.locality.wait": "0"})


def get_verified_metrics(result):
    assert all(result.assertions.values()), str(result)
    return result.metrics


def test_every_process_is_measured_and_python_stays_under_its_memory_limit(results):
    metrics = get_verified_metrics(results["memory"])

    assert len(metrics["peak MiB, executor JVMs"]) == 2
    assert len(metrics["peak MiB, Python workers"]) >= 2
    assert metrics["after"] == dict.fromkeys("01", metrics["before"]["0"])


def test_distance_computations_are_balanced_across_executors(results):
    assert sum(get_verified_metrics(results["balance"])["fraction of each executor"]) > 0.8


@pytest.mark.parametrize("skew", SKEW_TYPES)
def test_skewed_rows_cause_no_all_pairs_search(results, skew):
    metrics = get_verified_metrics(results[skew])

    assert metrics["after"] == dict.fromkeys("01", metrics["before"]["0"])


def test_the_job_writes_the_same_rows_after_losing_executors(results):
    metrics = get_verified_metrics(results["loss"])

    assert metrics["tasks failed"] > 0
    assert metrics["rows written"] == 2 * (generate_manifold(1_000, 12, 6, 0.1)[1] == 0).sum()


@pytest.mark.parametrize("source", SOURCES)
def test_default_settings_give_the_same_rows_after_two_executor_losses(results, source):
    metrics = get_verified_metrics(results[f"defaults, {source}"])

    assert metrics["rows"] == 2 * (generate_manifold(1_000, 12, 6, 0.1)[1] == 0).sum()


def test_large_checkpoint_survives_scale_down_and_loss_of_its_only_executor(results):
    metrics = get_verified_metrics(results["scaling"])

    assert metrics["executors at each checkpoint"] == [2, 1]


def test_repeated_calls_leak_no_resources(results):
    assert min(
        get_verified_metrics(results["leaks"])["plan lines of the first call, initial and repeated"]
    )
