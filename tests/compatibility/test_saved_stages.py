"""Stages that earlier releases saved load with the same parameters and predictions."""

import json
import math
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyspark.ml.util import MLWritable

import sparkimb
from tests.compatibility.snapshots import collect_predictions, describe_params
from tests.compatibility.tables import make_scoring_table
from tests.params.test_persistence import StatefulStage

pytestmark = pytest.mark.portable

FIXTURE_DIRECTORY = Path(__file__).parent
FIXTURES = {
    path.with_suffix(""): json.loads(path.read_text())
    for path in sorted(FIXTURE_DIRECTORY.glob("version_*/stages/*.json"))
}
#: Spark 4 saves its own tree ensembles and parameter grids in formats that Spark 3.5 cannot read.
REQUIRES_SPARK_4 = {"balanced_random_forest", "easy_ensemble", "CrossValidator"}


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_a_saved_stage_keeps_its_parameters_and_predictions(spark, path):
    if path.name in REQUIRES_SPARK_4 and spark.version.startswith("3."):
        pytest.skip("Spark 3.5 cannot read this stage as Spark 4 saved it.")
    expected = FIXTURES[path]

    loaded = pkgutil.resolve_name(expected["class"]).load(str(path))

    # A later release may add parameters.
    params = describe_params(loaded)
    assert {name: params.get(name) for name in expected["params"]} == expected["params"]
    if "predictions" in expected:
        assert collect_predictions(loaded, make_scoring_table(spark)) == {
            column: [
                pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
                for value in values
            ]
            for column, values in expected["predictions"].items()
        }


def test_every_persistable_public_class_has_a_fixture():
    persistable_names = {
        name
        for name in sparkimb.__all__
        if isinstance(member := getattr(sparkimb, name), type) and issubclass(member, MLWritable)
    }
    saved_names = {value for fixture in FIXTURES.values() for value in fixture["params"].values()}

    assert "SMOTE" in persistable_names
    assert persistable_names - saved_names == set()


def test_a_custom_stage_keeps_each_value_type(spark, monkeypatch):
    # The fixture names the class and module that saved it.
    monkeypatch.setitem(sys.modules, "tests.ml.test_saving", SimpleNamespace(Holder=StatefulStage))

    loaded = StatefulStage.load(FIXTURE_DIRECTORY / "version_1" / "custom_stage")

    (pipeline,) = loaded.get_value(loaded.members)
    assert repr(pipeline) == "Pipeline(stages=[SMOTE(sampling_strategy={1: 50}, k_neighbors=3)])"
    assert loaded.get_value(loaded.limit) == math.inf
    assert loaded.state["range"] == (0, 1)
    assert loaded.state["cuts"].tolist() == [0.25, 0.5]
