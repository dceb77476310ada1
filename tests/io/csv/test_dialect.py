"""Detecting the separator, header and preamble of a CSV file."""

import pytest

from sparkimb import SparkimbError
from sparkimb.io.csv.dialect import detect_dialect
from sparkimb.io.csv.params import CsvParams


@pytest.mark.parametrize(
    ("text", "sep"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5", ";"),
        ("a\tb, c\n1\tx\n2\ty", "\t"),
        ('a;"b, c"\n1;"x, y"', ";"),
        ("a,b\n'x';'y',1\nit's,2", ","),
        ("a|b\n1|2\n\n3|4|5", "|"),
        ("label\nyes\nno", ","),
    ],
)
def test_separator_is_detected(text, sep):
    assert detect_dialect(text, "f", CsvParams(), None).sep == sep


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sales\n\na;b\n1;2\n3;4", "'Sales'.*'a;b'.*--skip-rows 2"),
        ("Sales,,\na,b,c\n1,2,3", "--skip-rows 1"),
        ("By,Ann\nOn,Monday\na,b,c\n1,2,3\n4,5,6", "--skip-rows 2"),
        ("sep=;\na;b\n1;2", "--skip-rows 1"),
        ("x,y, X\n1,2,3", "Columns 1 and 3 .*'X'.*--col-names 3=NAME"),
        ("\n;;\n", "is empty"),
    ],
)
def test_ambiguous_header_is_rejected(text, message):
    with pytest.raises(SparkimbError, match=message):
        detect_dialect(text, "f", CsvParams(), None)


@pytest.mark.parametrize(
    "preamble",
    ["", "Sales\n\n", "sep=;\n", "Sales, 2024;;\nYear;2024;\n;;\n", "By;Ann;Lee\n", '"a\nb"\n'],
)
def test_preamble_above_the_row_with_the_label_column_is_skipped(preamble):
    dialect = detect_dialect(f"{preamble}x; Fraud;z\n1,5;no;a\n2;yes;b", "f", CsvParams(), "fraud")

    assert (dialect.sep, dialect.names) == (";", ["x", "Fraud", "z"])


@pytest.mark.parametrize("rows", ["1,ok\n2,fraud\n3,ok", "a,ok\nb,fraud\nc,ok"])
def test_data_row_that_contains_the_label_name_is_not_the_header(rows):
    assert detect_dialect(f"x,kind\n{rows}", "f", CsvParams(), "fraud").names == ["x", "kind"]
