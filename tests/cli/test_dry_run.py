from pathlib import Path

import pytest

from sparkimb import SMOTE, SMOTEENN, NearMiss, RandomUnderSampler, SamplerChain, TomekLinks
from sparkimb.sampling.planning import plan_class_sizes


@pytest.fixture
def dry_run(spark, working_directory, sparkimb):
    """Run a job on in.parquet with --dry-run, and check that no file changes."""

    def run(command, arguments):
        files_before = {path: path.stat().st_mtime_ns for path in working_directory.rglob("*")}
        flags = arguments.replace("DIR", str(working_directory)).split()
        outcome = sparkimb(
            command, "--input", working_directory / "in.parquet", *flags, "--dry-run"
        )
        assert {
            path: path.stat().st_mtime_ns for path in working_directory.rglob("*")
        } == files_before
        return outcome

    return run


def get_table(run, row_count):
    assert run.status == 0, run.err
    return [" ".join(line.split()) for line in run.out.splitlines()[:row_count]]


@pytest.mark.portable
def test_resample_prints_the_size_and_work_of_each_step(dry_run):
    run = dry_run(
        "resample",
        "--method smote_tomek --feature-cols x --sampling-strategy 0.5 --where x>0 "
        "--output DIR/new/out --report reports/r.json --scratch DIR/scratch",
    )

    assert get_table(run, 10) == [
        "label rows after smote after tomek_links",
        "0 8 8 at most 8",
        "1 3 4 at most 4",
        "total 11 12 at most 12",
        "",
        "Estimated work of the neighbor searches, from a cost model:",
        "step queries pairs compared core time shuffle size",
        "smote 1 3 under 1 s 0 B",
        "tomek_links at most 16 190 under 1 s 0 B",
        "total at most 17 200 under 1 s 0 B",
    ]
    assert run.out.endswith("Report: reports/r.json\nDry run: nothing was written.\n")


@pytest.mark.portable
def test_evaluate_prints_the_classes_and_the_group_count(dry_run):
    run = dry_run("evaluate", "--score-col x --group-by label --output DIR/o --fail-under f1=1")

    assert get_table(run, 5) == ["label rows", "0 9", "1 3", "total 12", "Groups to score: 2."]


@pytest.mark.portable
def test_compare_prints_the_training_sizes(dry_run):
    run = dry_run("compare", "--exclude-cols name --n-folds 3 --scratch DIR/scratch")

    assert get_table(run, 3) == [
        "label rows training after random_under_sampler after smote",
        "0 9 6 2 6",
        "1 3 2 2 6",
    ]


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ("resample", "--output DIR/in.parquet --overwrite", "overlaps the input"),
        ("resample", "--output DIR/o --feature-cols y", "'y'"),
        ("resample", "--output DIR/o --method rus --sampling-strategy 7=1", "sampling_strategy"),
        ("resample", "--output DIR/o --method rus --scratch no_schema", "not an existing schema"),
        ("evaluate", "--score-col name", "not a probability vector or a number"),
        ("compare", "--feature-cols x", "fewer than n_folds=5 rows of 1"),
    ],
)
def test_dry_run_raises_the_same_errors_as_a_real_run(dry_run, command, arguments, message):
    assert message in dry_run(command, arguments).error


def test_csv_is_parsed_and_missing_features_are_found(dry_run):
    Path("in.csv").write_text("x,label\n1,a\n2,a\n3,a\n,a\n5,b\n6,b\n")
    arguments = "--input DIR/in.csv --feature-cols x --output DIR/o"

    assert "Values are missing" in dry_run("resample", arguments).error
    run = dry_run("resample", f"{arguments} --on-missing drop")
    assert get_table(run, 3)[1:] == ["a 4 3", "b 2 3"]


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (SMOTE(), ["100", "100", "100"]),
        (SMOTE(sampling_strategy={"b": 10, "c": 50}), ["100", "30", "50"]),
        (RandomUnderSampler(sampling_strategy=0.25), ["40", "30", "10"]),
        (NearMiss(version=3), ["at most 10", "at most 10", "10"]),
        (TomekLinks(), ["at most 100", "at most 30", "10"]),
        (SMOTEENN(), ["at most 100"] * 3),
        # After the tie, the class that was smallest in the input is still the minority.
        (SamplerChain(steps=["smote", "tomek"]), ["at most 100", "at most 100", "100"]),
        (SamplerChain(steps=["tomek", "smote"]), ["unknown"] * 3),
        (
            SamplerChain(steps=["tomek", "smote"], sampling_strategy={"b": 60}),
            ["at most 100", "60", "10"],
        ),
    ],
)
def test_planned_sizes(sampler, expected):
    _, sizes = plan_class_sizes(sampler, {"a": 100, "b": 30, "c": 10})[-1]

    assert list(map(str, sizes)) == expected
