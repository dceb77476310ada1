"""Parsing numbers, dates and labels from text columns."""

import csv
import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import pytest

from sparkimb import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.locations import Location
from sparkimb.io.reading import read_input
from sparkimb.io.text_input import TextInput


@pytest.fixture
def parse(spark, tmp_path):
    """Return a function that parses each column as a feature and returns its values."""

    def run(*columns, sep=";", **settings):
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            header = [f"x{number}" for number in range(len(columns))]
            csv.writer(file, delimiter=sep).writerows([header, *zip(*columns, strict=True)])
        text_input = TextInput(CsvParams(sep=sep, **settings))
        df = read_input(spark, Location(str(tmp_path), "csv"), text_input).df
        return list(zip(*text_input.parse(df, features=header).collect(), strict=True))

    return run


def assert_parsed(parse, cases, **settings):
    actual = parse(*cases, **settings)

    assert actual == list(cases.values())
    assert [type(pair[0]) for pair in actual] == [type(pair[0]) for pair in cases.values()]


@pytest.mark.portable
def test_features_get_the_simplest_lossless_type(parse):
    high_precision = "0.1234567890123456789"
    cases = {
        (" 7\xa0", " "): (7, None),
        ("\N{MINUS SIGN}3", "4"): (-3, 4),
        ("1.234", "2.5e1"): (1.234, 25.0),
        ("0.30000000000000004", "-Inf"): (0.1 + 0.2, float("-inf")),
        ("9223372036854775809", "1"): (Decimal(2**63 + 1), 1),
        ("9007199254740993", "0.5"): (Decimal(2**53 + 1), Decimal("0.5")),
        (high_precision, "1"): (Decimal(high_precision), 1),
        ("2024-02-29", ""): (dt.date(2024, 2, 29), None),
        ("2024-02-29 13:05", "2024-03-01"): (
            dt.datetime(2024, 2, 29, 13, 5),
            dt.datetime(2024, 3, 1),
        ),
        ("UA", " A1"): ("UA", " A1"),
    }
    assert_parsed(parse, cases, sep=",")


def test_one_unambiguous_decimal_comma_applies_to_the_whole_file(parse):
    assert_parsed(parse, {("0,5", "-1,25"): (0.5, -1.25), ("1,234", "2"): (1.234, 2.0)})


@pytest.mark.portable
def test_flags_resolve_ambiguous_values(parse):
    cases = {
        ("1.234", "1.234.567"): (1234, 1234567),
        ("-€1.234,5", "12 %"): (-1234.5, 12.0),
        ("3", "N/A"): (3, None),
        ("1/2/2024", "31/12/2024"): (dt.date(2024, 2, 1), dt.date(2024, 12, 31)),
        ("a.b", "€uro"): ("a.b", "€uro"),
        ("0042", "7"): (42, 7),
    }
    flags = {"thousands": ".", "units": ["€", "%"], "null_value": ["N/A"]}
    assert_parsed(parse, cases, date_format="d/M/yyyy", leading_zeros="drop", **flags)


@pytest.mark.parametrize(
    ("cells", "sep", "message"),
    [
        (("1", "N/A"), ";", "'N/A'.*--null-value"),
        (("1.234", "12"), ";", "'1.234'.*--decimal.*--thousands"),
        (("1,234", "0.5"), ",", "'1,234'.*--decimal.*--thousands"),
        (("1,5", "2.5"), ";", "'2.5'.*--decimal"),
        (("1 234,5", "2 000"), ";", "'1 234,5'.*--thousands"),
        (("$5", "N/A", "#DIV/0!", "-"), ",", r"'\$5'.*--units"),
        (("01/02/2024", "3 Feb 2024"), ",", "'01/02/2024'.*--date-format"),
        (("0042", "1234"), ",", "'0042'.*--leading-zeros drop.*--categorical-cols"),
        (("08/2024", "Aug 2024", "9:30 PM"), ",", "'08/2024'.*--date-format"),
        (("59:30", "1:02:00", "1:03:00"), ",", "'59:30', among 2 times"),
        (("(3.75)", "2.5-", "1"), ",", r"'\(3.75\)', which may be a negative number"),
        (("1e300", "9007199254740993"), ",", "'9007199254740993'.*--categorical-cols"),
    ],
)
def test_ambiguous_cell_is_quoted_with_its_flag(parse, cells, sep, message):
    with pytest.raises(SparkimbError, match=message):
        parse(cells, sep=sep)


@pytest.mark.portable
def test_two_digit_years_are_1969_to_2068(parse):
    (dates,) = parse(["3/02/87", "1/01/69", "31/12/68", "2087-02-03"], date_format="d/MM/yy")

    assert list(map(str, dates)) == ["1987-02-03", "1969-01-01", "2068-12-31", "2087-02-03"]


@pytest.mark.portable
@pytest.mark.parametrize("pattern", ["dd/MM/yyyy", "d/M/yyyyTHH", "jj/MM/aaaa"])
def test_date_pattern_that_fails_names_the_flag(parse, pattern):
    with pytest.raises(SparkimbError, match="--date-format"):
        parse(["3/2/2024"], date_format=pattern)


@pytest.mark.portable
def test_times_and_months_are_interpolated_and_written_as_text(spark, tmp_path, sparkimb):
    first = "2024-11,09:59,10:03:00,00:00:00.000,9:59 AM"
    last = "2025-01,10:01,10:03:02,00:00:00.002,9:59 AM"
    rows = ["m,t,s,f,p,label", f"{first},a", f"{last},a", *[f"{first},b"] * 40]
    (tmp_path / "in.csv").write_text("\n".join(["Sales", "", *rows]))
    paths = ["--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]

    run = sparkimb("resample", *paths, "--feature-cols", "m,t,s,f,p", "--date-format", "h:mm a")

    assert run.status == 0, run.err
    assert "Skipping the rows above the header, which begin with 'Sales'" in run.err
    lines = {line for p in tmp_path.glob("out.csv/*.csv") for line in p.read_text().splitlines()}
    assert lines == {*rows, "2024-12,10:00,10:03:01,00:00:00.001,9:59 AM,a"}


def test_evaluate_reads_a_european_spreadsheet(resample, sparkimb):
    rows = ["0,9;ja;1", "0,8;nein;1", "0,7;Nein ;1", "0,6;ja;1,0", "0,5;nein;1", ";;"]
    Path("in.csv").write_text("\r\n".join(["\ufeffp;y;w", *rows]), "utf-8")
    flags = "--score-col p --label-col y --weight-col w --positive-label ja --report r.json"

    run = sparkimb("evaluate", "--input", "in.csv", *flags.split(), "--label-spelling", "merge")

    assert run.status == 0, run.err
    report = json.loads(Path("r.json").read_text())
    assert report["scores"]["average_precision"] == pytest.approx(0.75)
