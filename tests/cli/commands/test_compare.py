import json
import tomllib
from pathlib import Path

import pytest
from pyspark.sql.utils import is_remote

from sparkimb.cli.arguments import instantiate, load_config
from sparkimb.cli.commands.compare import Compare
from sparkimb.cli.main import parse_arguments
from sparkimb.model_selection.compare import Comparer


@pytest.fixture
def compare(spark, working_directory, sparkimb):
    if is_remote():
        pytest.skip("under Spark Connect, relative paths are the server's")
    return lambda *arguments: sparkimb("compare", "--n-folds", 2, *arguments)


def test_no_candidate_beats_the_baseline_on_separable_data(compare, working_directory):
    run = compare(
        *("--input", "in.parquet", "--exclude-cols", "name", "--report", "report.json"),
        *("--classifier", "Decision-Tree", "--classifier-params", "max_depth=1"),
        *("--metric", "roc_auc", "--samplers", ""),
    )

    report = json.loads((working_directory / "report.json").read_text())
    assert [entry["name"] for entry in report["entries"]] == ["nothing", "class_weights"]
    assert report["entries"][0]["scores"] == [1, 1]
    assert report["verdict"] == "Nothing beats doing nothing on roc_auc."
    assert report["verdict"] in run.out and "Fold 2 of 2" in run.err
    arguments = parse_arguments(["compare", "--config", "report.json"])
    job, component_params = load_config(arguments, Compare)
    comparer = job.build_component(component_params)
    assert job.get_value(job.classifier_params) == {"max_depth": "1"}
    assert (comparer.get_value(comparer.n_folds), comparer.get_value(comparer.samplers)) == (2, [])


def test_html_report_escapes_csv_labels(compare, working_directory):
    lines = [f"{i},{'<b>$x$' if i > 7 else 'ok'}" for i in range(12)]
    (working_directory / "in.csv").write_text("\n".join(["x,<i>y", *lines]))

    run = compare(
        *("--input", "in.csv", "--feature-cols", "x", "--report", "report.html"),
        *("--label-col", "<i>y", "--positive-label", "<b>$x$", "--metric", "roc_auc"),
        *("--classifier", "linear_svc", "--classifier-params", "maxIter=3", "--samplers", ""),
    )

    page = (working_directory / "report.html").read_text()
    assert "1.0000 ± 0.0000" in run.out  # As text, x would not generalize to unseen rows.
    assert "&lt;b&gt;$x$" in page and "<b>" not in page and "<i>" not in page
    assert page.count('src="data:image/svg') == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--classifier", "random_forrest"], "Did you mean 'random_forest'?"),
        (["--classifier-params", "maxIters=3"], "Did you mean 'maxIter'?"),
        (["--classifier-params", "maxIter=many"], "maxIter cannot be 'many'"),
        (["--report", "in.parquet", "--overwrite"], "input"),
    ],
)
def test_invalid_parameters_print_one_error_line(compare, arguments, message):
    assert message in compare("--input", "in.parquet", "--feature-cols", "x", *arguments).error


def test_parameters_are_converted_to_the_classifier_types(spark):
    overrides = {"num_trees": "7", "bootstrap": "False", "featureSubsetStrategy": "0.5"}
    forest = Compare(classifier="random_forest", classifier_params=overrides)._build_classifier()
    actual = forest.getNumTrees(), forest.getBootstrap(), forest.getFeatureSubsetStrategy()
    assert actual == (7, False, "0.5")


def test_job_file_has_only_valid_settings():
    overrides = tomllib.loads((Path(__file__).parents[3] / "conf/compare.toml").read_text())
    job = instantiate(
        Compare,
        {name: overrides.pop(name) for name in Compare.get_typed_params() if name in overrides},
    )
    assert instantiate(Comparer, overrides).isSet("feature_cols") and job.isSet("input")
