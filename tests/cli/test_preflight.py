"""Bad flags and missing local files are rejected before Spark starts."""

from pathlib import Path

import pytest

from sparkimb.errors import SparkimbError

STARTED = "Spark was started."


@pytest.fixture(autouse=True)
def no_spark(working_directory, monkeypatch):
    def start_session(*_, **__):
        raise SparkimbError(STARTED)

    monkeypatch.setattr("sparkimb.cli.runner.open_session", start_session)
    monkeypatch.setattr("sparkimb.cli.preflight.find_caller_session", lambda: None)
    for name in ("SPARK_REMOTE", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    Path("old.json").write_text("{}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resample --output o --input missing.parquet", "missing.parquet does not exist"),
        ("evaluate --input file:/missing/in.csv", "does not exist"),
        ("compare --input missing --input-format delta", "does not exist"),
        ("evaluate --input *.csv", "matches no file"),
        ("evaluate --report old.json", "Add --overwrite"),
        ("evaluate --report nofs://bucket/r.json", "must be a local file"),
        ("evaluate --report old.json/r.json", "cannot be written"),
        ("resample --output o --sampling-strategy 7", "cannot use sampling_strategy=7"),
        ("compare --samplers smoat", "Did you mean 'smote'?"),
        ("compare --sampling-strategy 7", "cannot use sampling_strategy=7"),
        ("compare --others forest", "no other estimator 'forest'"),
        ("compare --classifier-params maxIters=3", "Did you mean 'maxIter'?"),
        ("compare --classifier-params maxIter=many", "maxIter cannot be 'many'"),
        ("evaluate --prediction-col p --threshold 0.2", "mutually exclusive"),
        ("evaluate --fail-under roc_au=0.5", "Did you mean 'roc_auc'?"),
        ("evaluate --fail-under f1=80", "at most 1"),
        ("evaluate --fail-under log_loss=-1", "at least 0"),
        ("evaluate --fail-under f1=nan", "finite"),
        ("evaluate --fail-under f1", "fail_under must be"),
        ("evaluate --fail-under f1=high", "fail_under must be"),
        ("evaluate --fail-under roc_auc=0.5 --prediction-col p", "Give --score-col"),
    ],
)
def test_invalid_argument_is_rejected_without_spark(sparkimb, arguments, message):
    command, *flags = arguments.split()

    assert message in sparkimb(command, "--input", "in.parquet", *flags).error


@pytest.mark.parametrize(
    "arguments",
    [
        "--input in.parquet",
        "--input *.parquet",
        "--input {in,other}.parquet",
        "--input nofs://bucket/missing",
        "--input missing --spark-conf spark.hadoop.fs.defaultFS=nofs://bucket",
        "--input db.table --input-format iceberg",
        "--input-table missing",
    ],
)
def test_input_that_may_exist_is_left_to_spark(sparkimb, arguments):
    assert STARTED in sparkimb("evaluate", *arguments.split()).error


@pytest.mark.parametrize("variable", ["HADOOP_CONF_DIR", "SPARK_REMOTE"])
def test_path_may_be_on_another_file_system(sparkimb, monkeypatch, variable):
    monkeypatch.setenv(variable, "configured")

    assert STARTED in sparkimb("evaluate", "--input", "missing.parquet").error
