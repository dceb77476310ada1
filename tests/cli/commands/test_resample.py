import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from matplotlib import pyplot

from tests.cli.support import get_image_alt_texts


@pytest.mark.portable
def test_excluded_columns_are_copied_and_the_report_is_saved(resample):
    run = resample(
        *["--exclude-cols", "name", "--k-neighbors", "2", "--sampling-strategy", "1=7"],
        *["--report", "reports/run.json", "--partition-by", "label"],
        method="smote",
    )

    assert run.status == 0, run.err
    minority_rows = pq.read_table("out/label=1").to_pylist()
    assert len(minority_rows) == 7
    assert all(100 <= row["x"] <= 103 for row in minority_rows)
    assert {row["name"] for row in minority_rows} == {"row 9", "row 10", "row 11"}
    report = json.loads(Path("reports/run.json").read_text())
    assert (report["before"], report["after"]) == ({"0": 9, "1": 3}, {"0": 9, "1": 7})
    assert report["copied_cols"] == ["name"]


@pytest.mark.parametrize("flag", ["--label-col", "--exclude-cols", "--partition-by"])
def test_missing_column_is_named_in_the_error(resample, working_directory, flag):
    error = resample(flag, "nothing").error

    assert "'nothing'" in error
    assert "'name'" in error
    assert not (working_directory / "out").exists()


def test_resample_page_embeds_its_plots_and_opens_no_figure(resample):
    run = resample("--feature-cols", "x", "--report", "r.HTML")

    assert run.status == 0, run.err
    assert get_image_alt_texts("r.HTML")[1:] == ["The rows before", "The rows after"]
    assert "<td>0</td><td>9</td><td>3</td>" in Path("r.HTML").read_text()
    assert pyplot.get_fignums() == []


def test_without_features_the_page_says_how_to_get_a_scatter(resample):
    assert resample("--report", "r.html").status == 0
    assert "Give --feature-cols" in Path("r.html").read_text()
