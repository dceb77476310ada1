import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyspark import ml
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import Binarizer, StringIndexer, VectorAssembler
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit

from sparkimb import SMOTE, ImbalanceEvaluator, Pipeline, RandomUnderSampler, SparkimbError
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.registry import get_sampler_classes


class StatefulStage(PersistableParams):
    members: TypedParam[list[ml.Estimator]] = TypedParam(default=[], doc="")
    limit: TypedParam[float] = TypedParam(default=1.0, doc="")
    state = None

    def _get_state(self):
        return self.state or {}

    def _set_state(self, state):
        self.state = state


@pytest.mark.portable
def test_params_state_and_stages_round_trip(spark, tmp_path):
    smote = SMOTE(sampling_strategy={1: 5, "2": 6}, label_col="a\nb `é`")
    stateful_stage = StatefulStage(members=[smote], limit=-math.inf)
    builtin_values = {
        1: [None, True],
        "float": (2.0, {"dict": math.inf}),
        2.5: math.nan,
        False: 2**70,
    }
    large_array = np.random.default_rng(0).random((300, 1000), np.float32)
    stateful_stage.state = {
        "builtin_values": builtin_values,
        "arrays": [large_array, np.array([])],
        "stage": Binarizer(threshold=3),
    }
    stateful_stage.save(tmp_path / "saved")

    loaded = StatefulStage.load(tmp_path / "saved")
    assert (loaded.uid, repr(loaded)) == (stateful_stage.uid, repr(stateful_stage))
    assert repr(loaded.state["builtin_values"]) == repr(builtin_values)
    np.testing.assert_array_equal(loaded.state["arrays"][0], large_array)
    assert loaded.state["arrays"][0].dtype == large_array.dtype
    assert loaded.state["arrays"][1].shape == (0,)
    assert loaded.state["stage"].getThreshold() == 3
    (member,) = loaded.copy({smote.k_neighbors: 2}).get_value(loaded.members)
    assert member.get_value(member.k_neighbors) == 2
    assert not loaded.get_value(loaded.members)[0].isSet("k_neighbors")


@pytest.mark.portable
def test_only_a_serializable_stage_in_overwrite_mode_replaces_a_saved_one(spark, tmp_path):
    path, unserializable = str(tmp_path / "saved"), StatefulStage()
    unserializable.state = {"function": len}
    StatefulStage(members=[SMOTE()], limit=2).save(path)
    with pytest.raises(Exception, match="already exists"):
        StatefulStage().save(path)
    with pytest.raises(SparkimbError, match="cannot be saved"):
        unserializable.write().overwrite().save(path)
    assert StatefulStage.load(path).getOrDefault("limit") == 2
    StatefulStage(limit=3).write().overwrite().save(path)
    assert StatefulStage.load(path).getOrDefault("limit") == 3
    assert not Path(path, "stages").exists()
    with pytest.raises(SparkimbError, match="holds a StatefulStage, not a SMOTE"):
        SMOTE.load(path)


def test_a_loaded_stage_keeps_the_defaults_it_was_saved_with(spark, tmp_path, monkeypatch):
    StatefulStage().save(tmp_path / "saved")
    monkeypatch.setattr(StatefulStage.limit, "default", 9.0)
    loaded = StatefulStage.load(tmp_path / "saved").copy()
    assert (loaded.get_value(loaded.limit), loaded.isSet("limit")) == (1.0, False)


def test_a_newer_format_version_raises(spark, tmp_path):
    (tmp_path / "metadata").write_text(json.dumps({"class": "sparkimb.New", "formatVersion": 2}))
    with pytest.raises(SparkimbError, match=r"version 2.*Upgrade sparkimb"):
        SMOTE.load(tmp_path)


@pytest.fixture(scope="module")
def intact_stage(spark, tmp_path_factory):
    """Return the path of a saved stage that has arrays, a sparkimb stage and a PySpark stage."""
    path = tmp_path_factory.mktemp("intact") / "saved"
    stateful_stage = StatefulStage(members=[SMOTE()])
    stateful_stage.state = {"array": np.random.default_rng(0).random(100_000), "stage": Binarizer()}
    stateful_stage.save(path)
    for checksum_file in list(path.rglob("*.crc")):  # Object stores have none.
        checksum_file.unlink()
    return path


@pytest.fixture
def saved_stage(intact_stage, tmp_path):
    return shutil.copytree(intact_stage, tmp_path / "saved")


def invert_middle_bytes(data):
    start = len(data) // 2
    return data[:start] + bytes(byte ^ 0xFF for byte in data[start:][:40]) + data[start + 40 :]


CORRUPTIONS = {
    "missing": None,
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "corrupt": invert_middle_bytes,
}


@pytest.mark.portable
@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(
    "directory", ["metadata", "arrays", "stages/0/metadata", "stages/1/metadata"]
)
def test_a_corrupt_file_raises_an_error_that_names_its_path(saved_stage, directory, corruption):
    file = max((saved_stage / directory).glob("part-*"), key=lambda path: path.stat().st_size)
    if CORRUPTIONS[corruption]:
        file.write_bytes(CORRUPTIONS[corruption](file.read_bytes()))
    else:
        file.unlink()

    expected_path = str(saved_stage / directory).removesuffix("/metadata")
    with pytest.raises(SparkimbError, match=f"Cannot load {re.escape(expected_path)}"):
        StatefulStage.load(saved_stage)


@pytest.mark.portable
@pytest.mark.parametrize("directory", [".", "arrays", "stages/1"])
def test_a_missing_directory_raises_an_error_that_names_its_path(saved_stage, directory):
    shutil.rmtree(saved_stage / directory)

    with pytest.raises(SparkimbError, match=re.escape(str(saved_stage / directory))):
        StatefulStage.load(saved_stage)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"class": "absent_package.Stage"}, "Install the package"),
        ({"stages": None}, "TypeError"),
        ({"paramMap": {"limit": "high"}}, "limit must be a number"),
        ({"state": {"array": {"array": 5}}}, "IndexError"),
    ],
)
def test_invalid_metadata_raises_an_error_that_names_its_path(saved_stage, changes, cause):
    (file,) = (saved_stage / "metadata").glob("part-*")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    with pytest.raises(SparkimbError, match=f"{re.escape(str(saved_stage))}.*{cause}"):
        StatefulStage.load(saved_stage)


@pytest.mark.portable
def test_a_saved_tuner_keeps_the_sparkimb_pipeline_class(spark, tmp_path):
    tuner = TrainValidationSplit(
        estimator=Pipeline(stages=[Binarizer()]),
        estimatorParamMaps=[{}],
        evaluator=BinaryClassificationEvaluator(),
    )
    tuner.save(str(tmp_path / "tuner"))
    assert type(TrainValidationSplit.load(str(tmp_path / "tuner")).getEstimator()) is Pipeline


LOADER_SCRIPT = """
import json, sys
sys.modules["sparkimb"] = None  # Importing it now fails.
from pyspark.ml import PipelineModel
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1").getOrCreate()
)
rows = spark.read.parquet("rows")
def get_probabilities(model, df):
    return [row.probability[1] for row in sorted(model.transform(df).collect())]
results = {"pyspark": get_probabilities(PipelineModel.load("model"), rows.drop("outcome"))}

del sys.modules["sparkimb"]
import sparkimb
tuned = CrossValidatorModel.load("tuned")
results["tuned"] = get_probabilities(tuned, rows)
results["evaluator"] = repr(tuned.getEvaluator())
refitted = tuned.getEstimator().fit(rows, tuned.getEstimatorParamMaps()[0])
results["refitted"] = sorted(refitted.resample_reports[0].after.items())
results["samplers"] = repr(sparkimb.Pipeline.load("samplers"))
with open("results.json", "w") as file:
    json.dump(results, file)
"""


def test_a_new_process_scores_without_sparkimb_and_loads_the_rest_with_it(spark, tmp_path):
    rows = spark.range(60, numPartitions=1).selectExpr(
        "id", "double(id % 45) x", "if(id % 45 > 34, 'fraud', 'ok') outcome"
    )
    sampler = RandomUnderSampler()
    indexer = StringIndexer(inputCol="outcome", outputCol="label", stringOrderType="alphabetDesc")
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    tuned = CrossValidator(
        estimator=Pipeline(stages=[indexer, sampler, assembler, LogisticRegression(maxIter=2)]),
        estimatorParamMaps=[{sampler.sampling_strategy: {0: 15}}],
        evaluator=ImbalanceEvaluator(metric="g_mean"),
        numFolds=2,
        foldCol="fold",
    ).fit(rows.selectExpr("*", "int(id % 2) fold"))
    all_samplers = Pipeline(
        stages=[sampler_class(seed=4) for sampler_class in get_sampler_classes().values()]
    )
    for name, stage in {"tuned": tuned, "model": tuned.bestModel, "samplers": all_samplers}.items():
        stage.save(str(tmp_path / name))
    rows.write.parquet(str(tmp_path / "rows"))

    # A local Connect server leaves variables that would make the new process its client.
    classic_environment = {
        k: v for k, v in os.environ.items() if "CONNECT" not in k and "REMOTE" not in k
    }
    subprocess.run(
        [sys.executable, "-c", LOADER_SCRIPT], cwd=tmp_path, env=classic_environment, check=True
    )
    expected = pytest.approx(
        [row.probability[1] for row in sorted(tuned.transform(rows).collect())]
    )
    assert json.loads((tmp_path / "results.json").read_text()) == {
        "pyspark": expected,
        "tuned": expected,
        "evaluator": "ImbalanceEvaluator(metric='g_mean')",
        "refitted": [[0, 15], [1, 10]],
        "samplers": repr(all_samplers),
    }
