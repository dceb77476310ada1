import csv
import gzip
import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkimb import SparkimbError
from sparkimb.io.locations import Location


def read_csv_rows(directory):
    rows = []
    for path in Path(directory).glob("*.csv"):
        with path.open(newline="") as file:
            rows += csv.DictReader(file)
    return rows


@pytest.mark.parametrize(
    ("path", "format_name", "expected"),
    [
        ("a.CSV", None, "csv"),
        ("a.jsonl.gz", None, "json"),
        ("s3a://bucket/a.orc/", None, "orc"),
        ("a.csv/directory", None, "parquet"),
        ("a.csv", "delta", "delta"),
        ("a", "JSONL", "json"),
    ],
)
def test_format_follows_the_extension_unless_named(path, format_name, expected):
    assert Location.from_flags("input", path, None, format_name).format == expected


@pytest.mark.parametrize(
    ("path", "format_name", "options", "expected"),
    [
        ("o.csv.gz", None, {}, ("csv", {"compression": "gzip"})),
        ("o.jsonl.bz2", None, {}, ("json", {"compression": "bzip2"})),
        ("o", "tsv", {}, ("csv", {"sep": "\t"})),
        ("o.tsv", None, {"delimiter": "|"}, ("csv", {"delimiter": "|"})),
        ("o.tsv.gz", "delta", {}, ("delta", {})),
    ],
)
def test_output_name_implies_writer_options(path, format_name, options, expected):
    location = Location.from_flags("output", path, None, format_name, options)

    assert (location.format, location.options) == expected


@pytest.mark.parametrize("path", ["o.xlsx", "o.csv.zip"])
def test_output_name_of_an_unsupported_format_is_rejected(path):
    with pytest.raises(SparkimbError, match=r"do not write.*--output-format"):
        Location.from_flags("output", path, None, None)


def test_compressed_tsv_is_written_and_read_back(resample):
    assert resample(output="o.tsv.gz").status == 0

    (path,) = Path("o.tsv.gz").glob("part-*")
    assert gzip.decompress(path.read_bytes()).startswith(b"name\tx\tlabel\n")
    assert resample(input="o.tsv.gz").status == 0
    assert pq.read_table("out").shape == (6, 3)


def test_csv_columns_that_are_not_features_are_written_unchanged(resample):
    notes = ['say "hi", twice', " padded ", "two\nlines", "C:\\temp\\", "", "1.50", "é"]
    rows = [
        {"zip": f"00{i}", "a.b `c`": str(10 * i), "note": note, "label": "01" if i < 2 else "00"}
        for i, note in enumerate(notes)
    ]
    with Path("in [1].csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    run = resample(
        *["--feature-cols", "a.b `c`", "--sampling-strategy", "01=22", "--k-neighbors", "1"],
        input="in [1].csv",
        output="out.csv",
        method="smote",
    )

    assert run.status == 0, run.err
    written = read_csv_rows("out.csv")
    assert len(written) == 27
    assert [row for row in rows if row not in written] == []
    new_values = {int(row["a.b `c`"]) for row in written if row["label"] == "01"}
    assert {0, 10} < new_values <= set(range(11))


def test_word_among_numbers_is_quoted(resample):
    Path("in.csv").write_text("x,label\n1,0\n,0\nN/A,0\n2.5,1\n")

    error = resample("--feature-cols", "x", input="in.csv", method="smote").error

    assert "'x'" in error
    assert "'N/A'" in error


def test_json_lines_keep_their_key_order_and_nulls(resample):
    records = [{"z": 2**62 + 1, "label": "a", "m": None}, {"z": 2, "label": "b", "m": [1]}]
    lines = [json.dumps(record, separators=(",", ":")) for record in records]
    Path("in.jsonl").write_text("\n".join(lines))

    assert resample(input="in.jsonl", output="out.jsonl").status == 0

    written = "".join(path.read_text() for path in Path("out.jsonl").glob("*.json"))
    assert sorted(written.splitlines()) == sorted(lines)


def test_orc_and_catalog_tables_are_read_and_written(resample, spark):
    try:
        assert resample(output="out.orc").status == 0
        assert list(Path("out.orc").glob("*.orc"))
        assert resample("--output-table", "balanced", input="out.orc", output=None).status == 0
        assert spark.table("balanced").count() == 6
        assert resample("--input-table", "balanced", input=None).status == 0
        assert pq.read_table("out").num_rows == 6

        assert "--overwrite" in resample("--output-table", "balanced", output=None).error
        same_table_flags = [
            "--input-table",
            "balanced",
            "--output-table",
            "default.BALANCED",
            "--overwrite",
        ]
        assert "overlaps" in resample(*same_table_flags, input=None, output=None).error
        table_directory = Path(spark.table("balanced").inputFiles()[0].removeprefix("file:")).parent
        assert (
            "overlaps"
            in resample(*same_table_flags[:2], input=None, output=table_directory / "inner").error
        )
    finally:
        spark.sql("DROP TABLE IF EXISTS balanced")


def test_output_format_that_cannot_work_is_rejected_before_resampling(resample):
    unknown = resample("--output-format", "parkay", "--label-col", "absent")
    nested = resample("--provenance-col", "origin", "--label-col", "absent", output="out.csv")

    assert "parkay" in unknown.error
    assert "CSV cannot hold the nested or binary column 'origin'" in nested.error


def test_partition_directories_keep_their_names_and_options_reach_spark(resample):
    table = pa.table({"label": [0, 1, 0, 1], "zip": ["0042", "0042", "42", "42"], "day": [1] * 4})
    pq.write_to_dataset(table, "lake", ["day", "zip"])

    run = resample(
        *["--partition-by", "day,zip", "--output-options", "Compression=zlib"],
        input="lake",
        output="out.orc",
    )

    assert run.status == 0, run.err
    assert sorted(file.parent.name for file in Path("out.orc/day=1").rglob("part-*")) == [
        "zip=0042",
        "zip=42",
    ]
    assert all(file.name.endswith(".zlib.orc") for file in Path("out.orc").rglob("part-*"))


def test_json_values_keep_their_types(resample):
    records = [
        {"label": 0, "x": 1.5, "code": "007", "inner": {"code": 7}, "none": None, "on": True},
        {"label": 1, "x": "NaN", "code": None, "inner": None, "none": None, "on": None},
    ]
    Path("in.jsonl").write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")

    run = resample(input="in.jsonl")

    assert run.status == 0, run.err
    first, second = sorted(pq.read_table("out").to_pylist(), key=lambda row: row["label"])
    assert math.isnan(second["x"])
    assert [first, second | {"x": "NaN"}] == records
