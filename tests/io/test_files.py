"""Directories and globs: every file and column is read, from one listing."""

import datetime as dt

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from pyspark.sql.utils import is_remote

from sparkimb import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.text_input import TextInput


@pytest.fixture
def write_table(tmp_path):
    def write(name, **columns):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        writer = pyarrow.orc if name.endswith(".orc") else pq
        writer.write_table(pa.table(columns), tmp_path / name)

    return write


def collect_rows(input_data):
    return sorted(map(tuple, input_data.df.collect()))


@pytest.mark.parametrize("extension", ["parquet", "orc"])
def test_added_and_renamed_columns_are_kept(write_table, read_path, extension):
    write_table(f"1.{extension}", id=[1], old=["a"])
    write_table(f"2.{extension}", id=[2], new=["b"], extra=[0.5])

    data = read_path()

    assert data.location.format == extension
    assert data.df.columns == ["id", "old", "new", "extra"]
    assert collect_rows(data) == [(1, "a", None, None), (2, None, "b", 0.5)]


@pytest.mark.portable
@pytest.mark.parametrize("extension", ["parquet", "orc"])
def test_type_conflict_names_the_column_and_two_files(write_table, read_path, extension):
    write_table(f"1.{extension}", id=[1])
    write_table(f"2.{extension}", id=[2], amount=[5])
    write_table(f"3.{extension}", id=[3], amount=["5"])

    message = rf"'amount' is bigint in \S*/2.{extension}, but string in \S*/3.{extension}"
    with pytest.raises(SparkimbError, match=message):
        read_path()


@pytest.mark.parametrize(
    ("first", "second", "pattern"),
    [("1.csv", "more/2.csv", ""), ("day=1/1.csv", "2.csv", ""), ("a/1.csv", "a/b/2.csv", "*")],
)
def test_files_at_another_depth_are_named_or_read(write_files, read_path, first, second, pattern):
    write_files({first: "x\n1", second: "x\n2"})

    with pytest.raises(SparkimbError, match=rf"skip '.*{second}' .*recursiveFileLookup=true"):
        read_path(pattern)
    data = read_path(pattern, options={"recursiveFileLookup": "true"})
    assert collect_rows(data) == [("1",), ("2",)]


@pytest.mark.parametrize(
    ("hidden", "pattern"), [("_3.csv", ""), ("_3.csv", "*.csv"), ("_2024/3.csv", "")]
)
def test_hidden_data_files_are_named(spark, write_files, read_path, hidden, pattern):
    if is_remote():
        pytest.skip("a Spark Connect server lists no hidden names")
    write_files({"1.csv": "x\n1", hidden: "x\n3"})

    with pytest.raises(SparkimbError, match=rf"skip '{hidden}' .*Rename.*pathGlobFilter=\*"):
        read_path(pattern)
    assert read_path(pattern, options={"pathGlobFilter": "*"}).snapshot["file_count"] == 1


@pytest.mark.portable
def test_hidden_file_next_to_data_files_is_found_through_connect_too(write_files, read_path):
    write_files({"day=1/1.csv": "x\n1", "day=1/_3.csv": "x\n3"})

    with pytest.raises(SparkimbError, match=r"would skip '.*/_.\.csv'"):
        read_path()


def test_metadata_and_filtered_files_are_not_missing_data(write_files, read_path):
    metadata = ["_SUCCESS", "._1.csv", "_temporary/0/2.csv", ".ipynb_checkpoints/1.csv"]
    write_files({"1.csv": "x\n1"} | dict.fromkeys(metadata, ""))
    assert read_path().snapshot["file_count"] == 1

    write_files({"notes.json": "{}"})
    with pytest.raises(SparkimbError, match=r"several formats.*'1.csv', 'notes.json'"):
        read_path()
    assert collect_rows(read_path(options={"pathGlobFilter": "*.csv"})) == [("1",)]


def test_csv_flags_apply_to_a_detected_format(write_files, write_table, read_path):
    write_files({"text/1.csv": "x:y\n1:2"})
    write_table("binary/1.parquet", x=[1])
    text = TextInput(CsvParams(sep=":"))

    assert collect_rows(read_path("text", text=text)) == [("1", "2")]
    with pytest.raises(SparkimbError, match="--sep is for CSV"):
        read_path("binary", text=text)


@pytest.mark.portable
def test_partition_values_are_unchanged(write_table, read_path):
    write_table("ver=1.1/size=1d/n=+1/rate=0.5/day=2024-01-02/id=-7/a%3Ab=007/f.parquet", x=[1])
    write_table("ver=1.10/size=2d/n=1/rate=2/day=2024-01-03/id=10/a%3Ab=7/f.parquet", x=[2])

    assert collect_rows(read_path()) == [
        (1, "1.1", "1d", "+1", 0.5, dt.date(2024, 1, 2), -7, "007"),
        (2, "1.10", "2d", "1", 2.0, dt.date(2024, 1, 3), 10, "7"),
    ]


@pytest.mark.portable
@pytest.mark.parametrize("pattern", ["", "day=1/*"])
@pytest.mark.parametrize("extension", ["parquet", "jsonl"])
def test_file_that_arrives_later_is_not_read(
    write_table, write_files, read_path, extension, pattern
):
    def add_file(x):
        name = f"day=1/{x} [a].{extension}"
        write_table(name, x=[x]) if extension == "parquet" else write_files({name: f'{{"x": {x}}}'})

    add_file(1)
    add_file(2)
    data = read_path(pattern)
    add_file(3)

    partition = () if pattern else (1,)
    assert collect_rows(data) == [(1, *partition), (2, *partition)]
    assert data.is_deterministic and data.snapshot["file_count"] == 2
    assert read_path(pattern).snapshot["file_names_sha256"] != data.snapshot["file_names_sha256"]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("at 10:30.csv", "x\na", "at 10:30.csv"),
        ("at 10:30.csv", "x\na", ""),
        ("at 10:30.json", '[\n{"x": "a"}\n]', ""),
        ("a, [1].json", '[\n{"x": "a"}\n]', ""),
    ],
)
def test_name_with_punctuation_is_read(write_files, read_path, name, content, pattern):
    write_files({name: content})

    assert collect_rows(read_path(pattern)) == [("a",)]


@pytest.mark.parametrize(("name", "pattern"), [("10:30.csv", "*.csv"), ("10:30 [1].csv", "")])
def test_colon_with_glob_characters_is_explained(write_files, read_path, name, pattern):
    write_files({name: "x\na"})

    with pytest.raises(SparkimbError, match=r"colon in a file name.*Rename"):
        read_path(pattern)
