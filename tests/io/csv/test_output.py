"""Writing CSV, and protection against formula injection."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkimb.io.csv.output import escape_formulas


@pytest.mark.portable
def test_formulas_are_escaped_and_numbers_are_not(spark):
    formulas = ["+1+1", "-2+3", "+A1", "-1-2", "+1/2", "-2*3", " -x", "- item", "=1", "@SUM(A1)"]
    numbers = ["-5", "+1.5e-3", "-1.234,5", "-$5", "-5 km/h", "-12%", "-Infinity", "-", "--"]
    text = ["+44 20 7946", "+1-555-123-4567", "+1 (555) 123-4567 x12", "@ann", "a-b", "="]
    df = spark.createDataFrame([[cell] for cell in formulas + numbers + text], ["+A1"])

    escaped = escape_formulas(df)

    assert escaped.columns == ["'+A1"]
    assert [row[0] for row in escaped.collect()] == [f"'{f}" for f in formulas] + numbers + text


def test_written_csv_reads_back_and_contains_a_formula_only_on_request(resample):
    notes = [
        "=1+1",
        "@SUM(A1)",
        "-5",
        "@ann",
        'a;b,"c"',
        " x ",
        "l\r\nm\n",
        "n\rm",
        "\\",
        "#",
        None,
        "é",
    ]
    table = pa.table({"label": ["a", "b"] * 6, "note": notes})
    pq.write_table(table, "in.parquet")

    assert "'=1+1', which a spreadsheet would run" in resample(output="out.csv").error
    assert resample("--formulas", "keep", output="out.csv").status == 0
    assert resample("--formulas", "escape", input="out.csv", output="safe.csv").status == 0
    assert resample(input="safe.csv", output="back").status == 0

    actual_notes = pq.read_table("back")["note"].to_pylist()
    assert sorted(actual_notes, key=str) == sorted(["'=1+1", "'@SUM(A1)", *notes[2:]], key=str)
