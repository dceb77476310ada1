import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cli.support import get_image_alt_texts

SCORED_CSV = (
    "g,label,predicted,p\n<b>,1,1.0,0.9\n<b>,0,1.0,0.8\nz,1,1.0,0.7\nz,0,0.0,0.2\nz,0,0.0,0.1\n"
)


@pytest.fixture
def evaluate(resample, sparkimb):
    Path("in.csv").write_text(SCORED_CSV)
    return lambda arguments: sparkimb("evaluate", "--input", "in.csv", *arguments.split())


def test_evaluate_page_has_scores_and_curves(evaluate):
    run = evaluate("--score-col p --report r.html")

    assert run.status == 0, run.err
    assert "<td>average_precision</td><td>0.8333</td>" in Path("r.html").read_text()
    assert len(get_image_alt_texts("r.html")) == 4


def test_all_groups_are_written_and_only_some_are_shown(evaluate):
    run = evaluate(
        "--prediction-col predicted --group-by g --output o --max-groups 1 --report r.json"
    )

    assert run.status == 0, run.err
    written = {row["g"]: row["precision"] for row in pq.read_table("o").to_pylist()}
    assert written == {"<b>": 0.5, "z": 1.0}
    assert "1 of 2 groups" in run.out
    report = json.loads(Path("r.json").read_text())
    assert (report["total_groups"], [row["g"] for row in report["groups"]]) == (2, ["<b>"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output o", "needs --group-by"),
        ("--report in.csv --overwrite", "overlaps the input"),
        ("--group-by g --output in.csv --overwrite", "overlaps the input"),
    ],
)
def test_evaluate_validates_its_output_and_report_paths(evaluate, arguments, message):
    assert message in evaluate(f"--score-col p {arguments}").error
    assert Path("in.csv").read_text() == SCORED_CSV
