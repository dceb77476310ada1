import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkimb.cli.score_limits import ScoreLimit, check_scores

#: Group a has precision 1, b has 0.5, and c has no positive row or prediction.
ROWS = {
    "group": ["a", "a", "b", "b", "c"],
    "label": [1, 0, 1, 0, 0],
    "p": [0.9, 0.1, 0.8, 0.6, 0.2],
}


@pytest.fixture
def evaluate(spark, working_directory, sparkimb):
    pq.write_table(pa.table(ROWS), "scored.parquet")
    arguments = ["evaluate", "--input", working_directory / "scored.parquet", "--score-col", "p"]
    return lambda flags, *paths: sparkimb(*arguments, *flags.split(), *paths)


@pytest.mark.parametrize(
    ("metric", "limit", "score", "expected"),
    [
        ("f1", 0.5, 0.6, True),
        ("f1", 0.5, 0.4999, False),
        ("f1", 0.1, 1 - 0.9, True),
        ("mcc", -1.0, math.nan, False),
        ("log_loss", 0.5, 0.4, True),
        ("log_loss", 0.5, 0.6, False),
        ("log_loss", 0.5, math.inf, False),
        ("brier", 0.5, math.nan, False),
    ],
)
def test_limit_follows_the_direction_of_its_metric(metric, limit, score, expected):
    (result,) = check_scores([ScoreLimit(metric, limit)], {metric: score})

    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["passed"] is expected


def test_limits_that_pass_exit_with_0(evaluate):
    run = evaluate("--fail-under f1=0.8 --fail-under brier=0.1")

    assert run.status == 0, run.err
    assert "brier <= 0.1 passed: the score is 0.092." in run.out


def test_failed_limit_exits_with_3_after_the_report_is_written(evaluate):
    run = evaluate("--fail-under f1=0.9 --fail-under roc_auc=0.9 --report r.json")

    assert run.status == 3
    assert run.error == "sparkimb: error: f1 >= 0.9 failed: the score is 0.8."
    assert json.loads(Path("r.json").read_text())["fail_under"] == [
        {"metric": "f1", "minimum": 0.9, "score": pytest.approx(0.8), "passed": False},
        {"metric": "roc_auc", "minimum": 0.9, "score": 1.0, "passed": True},
    ]


@pytest.mark.portable
def test_every_group_is_checked_even_if_it_is_not_shown(evaluate, working_directory):
    run = evaluate(
        "--group-by group --max-groups 1 --report r.html "
        "--fail-under precision=0.6,brier=0.1,accuracy=0.5 --output",
        working_directory / "groups",
    )

    assert run.status == 3
    expected_lines = [
        "precision >= 0.6 failed in 2 of 3 groups (undefined in 1): the worst score is 0.5.",
        "brier <= 0.1 failed in 1 of 3 groups: the worst score is 0.2.",
        "accuracy >= 0.5 passed in 3 of 3 groups: the worst score is 0.5.",
    ]
    assert run.out.splitlines()[-3:] == expected_lines
    assert "<li>brier &lt;= 0.1 failed in 1 of 3 groups" in Path("r.html").read_text()
    assert pq.read_table("groups").num_rows == 3


def test_ranking_metric_needs_a_score_column(spark, working_directory, sparkimb):
    pq.write_table(pa.table({"label": [0, 1], "prediction": [0, 1]}), "predicted.parquet")

    run = sparkimb(
        "evaluate", "--input", working_directory / "predicted.parquet", "--fail-under", "brier=1"
    )

    assert run.status == 1
    assert "Give --score-col" in run.error
