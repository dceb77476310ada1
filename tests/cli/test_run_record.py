"""A report records its run, and `--config` repeats it. Every secret here is fake."""

import json
from collections import Counter
from html import escape
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkimb import SMOTE, __version__
from sparkimb.cli.arguments import list_flag_params, load_config
from sparkimb.cli.commands.resample import Resample
from sparkimb.cli.main import parse_arguments

SECRET = "zebra7Quilt"


def read_report(name):
    return json.loads(Path(name).read_text(), parse_constant=pytest.fail)


def read_rows(name):
    return Counter(tuple(row.values()) for row in pq.read_table(name).to_pylist())


@pytest.mark.portable
def test_resampling_is_repeated_from_its_report(spark, working_directory, sparkimb):
    Path("job.toml").write_text(
        'exclude_cols = ["name"]\n'
        '[[steps]]\nmethod = "smote"\nsampling_strategy = { 1 = 7 }\n'
        '[[steps]]\nmethod = "rus"\n'
    )
    first = sparkimb(
        *("resample", "--config", "job.toml", "--input", working_directory / "in.parquet"),
        *(
            "--seed",
            41,
            "--k-neighbors",
            2,
            "--output",
            working_directory / "a",
            "--report",
            "a.json",
        ),
    )
    assert first.status == 0, first.err
    Path("job.toml").unlink()

    second = sparkimb(
        "resample", "--config", "a.json", "--output", working_directory / "b", "--report", "b.json"
    )

    assert second.status == 0, second.err
    assert "Warning" not in second.err
    assert read_rows("b") == read_rows("a")
    record = read_report("a.json")["run"]
    assert (record["job"], record["version"], record["seed"]) == ("resample", __version__, 41)
    assert record["spark_version"] == spark.version
    assert record["input"]["snapshot"]["file_count"] == 1
    assert record["output"]["mode"] == "create"
    effective = record["effective_settings"]
    assert effective.keys() >= Resample.get_typed_params().keys()
    assert effective["feature_cols"] == ["x"]
    smote = effective["steps"][0]
    assert smote.keys() >= set(list_flag_params(SMOTE)) - {"stable_input"}
    assert (smote["seed"], smote["k_neighbors"], smote["scale"]) == (41, 2, "auto")


def test_evaluation_is_repeated_from_its_report(resample, sparkimb):
    flags = "--score-col x --threshold inf --positive-label 0 --fail-under roc_auc=0"
    first = sparkimb("evaluate", *flags.split(), "--input", "in.parquet", "--report", "r.json")
    assert first.status == 0, first.err
    Path("r.json").rename("first.json")

    second = sparkimb("evaluate", "--config", "first.json")

    assert second.status == 0, second.err
    assert read_report("r.json") == read_report("first.json")


def test_credentials_are_masked_and_must_be_given_again(resample, sparkimb):
    options = ["--input-options", f"password={SECRET},mergeSchema=true"]
    spark_conf = ["--spark-conf", f"my.url=nofs://me:{SECRET}@host"]
    assert resample(*options, *spark_conf, "--report", "r.json").status == 0

    assert SECRET not in Path("r.json").read_text()
    record = read_report("r.json")["run"]
    assert record["settings"]["input_options"] == {"password": "***", "mergeSchema": "true"}
    assert record["masked_settings"] == ["input_options", "spark_conf"]
    repeat = ["resample", "--config", "r.json", "--overwrite", "--dry-run", *options]
    assert "Give --spark-conf again" in sparkimb(*repeat).error

    record |= {"version": "0.0.1", "input": {"snapshot": {"file_count": 2}}}
    Path("r.json").write_text(json.dumps({"run": record}))
    run = sparkimb(*repeat, *spark_conf)
    assert run.status == 0, run.err
    assert "the report is from sparkimb 0.0.1" in run.err
    assert "the input's file_count is 1; the report has 2" in run.err


def test_page_has_the_run_as_text(resample):
    run = resample(
        *("--where", "name != '<b>'", "--seed", 41, "--report", "r.html"),
        *("--output-options", f"token={SECRET}"),
    )

    assert run.status == 0, run.err
    page = Path("r.html").read_text()
    rows = {
        "version": __version__,
        "seed": "41",
        "input snapshot file_count": "1",
        "output mode": "create",
        "where": "\"name != '<b>'\"",
        "output_options": '{"token": "***"}',
        "stable_input": "false",
    }
    for name, value in rows.items():
        assert f"<td>{name}</td><td>{escape(value)}</td>" in page
    assert "<b>" not in page and SECRET not in page


def test_replaced_partitions_are_printed_and_reported(resample, monkeypatch):
    details = {"mode": "overwrite-partitions", "replaced_partitions": ["month=4"], "version": 7}
    monkeypatch.setattr("sparkimb.io.output.Output.write", lambda *_, **__: details)

    run = resample("--report", "r.json")

    assert run.out.splitlines()[-1] == "Replaced partitions: 'month=4'"
    assert read_report("r.json")["run"]["output"] == {"location": "out", **details}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"versionasof": "7"}),
        (["--input-options", "token=t"], {"token": "t", "versionasof": "7"}),
        (["--input-options", "versionAsOf=9"], {"versionasof": "9"}),
        (["--input", "other"], {"branch": "audit"}),
    ],
)
def test_repeated_run_reads_the_recorded_table_version(working_directory, flags, expected):
    record = {
        "job": "evaluate",
        "input": {"location": "events", "snapshot": {"format": "iceberg", "version": 7}},
        "settings": {"input": "events", "input_options": {"branch": "audit"}},
    }
    Path("r.json").write_text(json.dumps({"run": record}))
    arguments = parse_arguments(["evaluate", "--config", "r.json", *flags])

    job, _ = load_config(arguments, arguments.job)

    assert job.get_input_location().options == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"before": {}}', "has run.job and run.settings"),
        ('{"run": ', "has run.job and run.settings"),
        ('{"run": {"job": "compare", "settings": {}}}', "from the job 'compare'"),
        ("<!doctype html>", "takes TOML or a JSON report"),
    ],
)
def test_file_that_cannot_be_repeated_is_rejected(sparkimb, working_directory, content, message):
    Path("report").write_text(content)

    assert message in sparkimb("resample", "--config", "report").error
