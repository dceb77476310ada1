"""Filtering the input with --where."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest


def test_where_filters_rows_and_checkpoints_them(resample):
    run = resample("--where", "x >= 7 AND name != 'row 11'")

    assert "Checkpointing the input" in run.err
    assert sorted(pq.read_table("out")["x"].to_pylist()) == [7, 8, 100, 101]


@pytest.mark.parametrize("job", ["resample --output out", "evaluate", "compare"])
@pytest.mark.parametrize("condition", ["x >", "y > 1", "name"])
def test_bad_condition_prints_one_error_line(resample, sparkimb, caplog, job, condition):
    error = sparkimb(*job.split(), "--input", "in.parquet", "--where", condition).error

    assert f"--where {condition!r}" in error and "'name', 'x', 'label'" in error
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize(
    ("condition", "expected"), [("zip = '042'", ["042"]), ("zip > 9", ["042", "42"])]
)
def test_where_matches_codes_as_text_and_compares_them_as_numbers(resample, condition, expected):
    records = [{"zip": code, "label": label} for code in ("042", "42", "07") for label in (0, 1)]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))

    assert resample("--where", condition, input="in.jsonl").status == 0
    assert sorted(set(pq.read_table("out")["zip"].to_pylist())) == expected


def test_where_compares_a_csvs_numbers_as_numbers(resample, sparkimb):
    Path("in.csv").write_text("x,label,prediction\n5.5,1,1\n10,0,0\n5,1,0\n")

    run = sparkimb("evaluate", "--input", "in.csv", "--where", "x > 5", "--report", "/dev/stdout")

    assert run.status == 0, run.err
    assert json.loads(run.out)["scores"]["accuracy"] == 1
    assert "accuracy" in run.err


def test_where_never_compares_an_ambiguous_csv_column_with_a_number(resample, sparkimb):
    Path("in.csv").write_text("x,label,prediction\n5.5,1,1\n10,0,0\nN/A,1,0\n")
    evaluate = ["evaluate", "--input", "in.csv", "--where"]

    assert "--null-value" in sparkimb(*evaluate, "x > 5").error
    assert sparkimb(*evaluate, "x != 'N/A'").status == 0
