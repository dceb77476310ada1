"""The three jobs and the Python API on Delta, Iceberg and S3, checked by independent readers."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow.fs import FileSelector
from pyspark.ml import PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F
from sklearn.metrics import roc_auc_score

from sparkimb import SMOTE, Pipeline, evaluate, release_scratch, stratified_split
from tests.lake.readers import read_delta, read_iceberg, read_s3_parquet

#: 18 rows of label 0 and 6 of label 1. `x` separates them, and `score` does not.
ROWS = pa.table(
    {
        "id": range(24),
        "x": [float(i if i < 18 else 100 + i) for i in range(24)],
        "score": [i * 7 % 24 / 24 for i in range(24)],
        "region": ["north", "south"] * 12,
        "label": [0] * 18 + [1] * 6,
    }
)
#: The data files of a Delta or Iceberg input also hold this row, which was deleted.
DELETED_ROW = pa.table({"id": [-1], "x": [0.0], "score": [0.0], "region": ["west"], "label": [1]})
SMOTE_SETTINGS = {"feature_cols": ["x"], "k_neighbors": 2, "seed": 1}


class DeltaStorage:
    """Tables by path. delta-rs writes the input."""

    def __init__(self, spark, request):
        self.spark = spark
        self.directory = request.getfixturevalue("tmp_path_factory").mktemp("delta")
        write_deltalake(self.directory / "input", pa.concat_tables([ROWS, DELETED_ROW]))
        DeltaTable(self.directory / "input").delete("id = -1")
        self.input_flags = ["--input", self.directory / "input"]

    def get_output_flags(self, name):
        return ["--output", self.directory / name, "--output-format", "delta"]

    def load_input(self):
        return self.spark.read.format("delta").load(str(self.directory / "input"))

    def save(self, df, name):
        df.write.format("delta").save(str(self.directory / name))

    def read_back(self, name):
        return read_delta(self.directory / name)


class IcebergStorage:
    """Tables by catalog name."""

    def __init__(self, spark, request):
        self.spark = spark
        self.directory = request.getfixturevalue("iceberg_warehouse") / "workflows"
        self.save(spark.createDataFrame(pa.concat_tables([ROWS, DELETED_ROW])), "input")
        spark.sql("DELETE FROM iceberg.workflows.input WHERE id = -1")
        self.input_flags = ["--input-table", "iceberg.workflows.input"]

    def get_output_flags(self, name):
        return ["--output-table", f"iceberg.workflows.{name}"]

    def load_input(self):
        return self.spark.table("iceberg.workflows.input")

    def save(self, df, name):
        df.writeTo(f"iceberg.workflows.{name}").create()

    def read_back(self, name):
        return read_iceberg(self.directory / name)


class S3Storage:
    """Parquet directories. PyArrow writes the input."""

    def __init__(self, spark, request):
        self.spark, self.filesystem = spark, request.getfixturevalue("s3_filesystem")
        pq.write_table(ROWS, "bucket/workflows/input/0.parquet", filesystem=self.filesystem)
        self.directory = "s3a://bucket/workflows"
        self.input_flags = ["--input", f"{self.directory}/input"]

    def get_output_flags(self, name):
        return ["--output", f"{self.directory}/{name}"]

    def load_input(self):
        return self.spark.read.parquet(f"{self.directory}/input")

    def save(self, df, name):
        df.write.parquet(f"{self.directory}/{name}")

    def read_back(self, name):
        return read_s3_parquet(self.filesystem, f"{self.directory}/{name}")


@pytest.fixture(scope="module", params=[DeltaStorage, IcebergStorage, S3Storage])
def storage(spark, request):
    return request.param(spark, request)


@pytest.fixture(scope="module")
def expected_smote_rows(spark):
    """The result for the same rows in memory."""
    return to_multiset(SMOTE(**SMOTE_SETTINGS).transform(spark.createDataFrame(ROWS)).toArrow())


def to_multiset(table):
    return Counter(tuple(row.items()) for row in table.to_pylist())


def count_labels(table):
    return Counter(table["label"].to_pylist())


def compute_roc_auc(table):
    return roc_auc_score(table["label"].to_pylist(), table["score"].to_pylist())


def test_resample_job(storage, sparkimb, expected_smote_rows):
    outcome = sparkimb(
        *("resample", *storage.input_flags, *storage.get_output_flags("resampled")),
        *("--feature-cols", "x", "--k-neighbors", 2, "--seed", 1),
    )

    assert outcome.status == 0, outcome.err
    result = storage.read_back("resampled")
    assert count_labels(result) == {0: 18, 1: 18}
    assert to_multiset(result) == expected_smote_rows


def test_evaluate_job(storage, sparkimb):
    outcome = sparkimb(
        *("evaluate", *storage.input_flags, *storage.get_output_flags("scores")),
        *("--score-col", "score", "--group-by", "region"),
    )

    assert outcome.status == 0, outcome.err
    scores = {row["region"]: row["roc_auc"] for row in storage.read_back("scores").to_pylist()}
    assert scores == {
        region: pytest.approx(compute_roc_auc(ROWS.filter(pc.field("region") == region)))
        for region in ("north", "south")
    }


def test_compare_job(storage, sparkimb, tmp_path):
    outcome = sparkimb(
        *("compare", *storage.input_flags, "--report", tmp_path / "report.json"),
        *("--feature-cols", "x", "--n-folds", 2, "--samplers", "", "--metric", "roc_auc"),
        *("--classifier", "decision_tree", "--classifier-params", "max_depth=1"),
    )

    assert outcome.status == 0, outcome.err
    # The deleted row would be misclassified.
    entries = json.loads((tmp_path / "report.json").read_text())["entries"]
    assert {entry["name"]: entry["scores"] for entry in entries} == {
        "nothing": [1, 1],
        "class_weights": [1, 1],
    }


def test_sampler(storage, expected_smote_rows):
    storage.save(SMOTE(**SMOTE_SETTINGS).transform(storage.load_input()), "sampled")
    assert to_multiset(storage.read_back("sampled")) == expected_smote_rows


def test_evaluate(storage):
    scores = evaluate(storage.load_input(), score_col="score")
    assert scores["roc_auc"] == pytest.approx(compute_roc_auc(ROWS))


def test_split_and_saved_pipeline(storage):
    train, test = stratified_split(storage.load_input(), [2, 1], seed=1)
    assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    stages = [SMOTE(**SMOTE_SETTINGS), assembler, DecisionTreeClassifier(maxDepth=1)]
    model_path = f"{storage.directory}/model"

    Pipeline(stages=stages).fit(train).save(model_path)
    predictions = PipelineModel.load(model_path).transform(test)
    storage.save(predictions.select("label", "prediction"), "predictions")

    result = storage.read_back("predictions")
    assert count_labels(result) == {0: 6, 1: 2}
    assert result["prediction"].to_pylist() == result["label"].to_pylist()


def check_scratch_is_released(spark, scratch, list_files, expected_rows):
    """Run the distributed SMOTE on an input that needs a checkpoint, and release `scratch`."""
    df = spark.createDataFrame(ROWS).where(F.rand() < 2)
    sampler = SMOTE(**SMOTE_SETTINGS, scratch=scratch, max_broadcast_bytes=1)
    assert to_multiset(sampler.transform(df).toArrow()) == expected_rows
    assert any(file.endswith(".parquet") for file in list_files())
    release_scratch()
    assert list_files() == []


def list_local_files(directory):
    return [str(path) for path in Path(directory).rglob("*") if path.is_file()]


def list_s3_objects(filesystem, uri):
    selector = FileSelector(uri.removeprefix("s3a://"), recursive=True, allow_not_found=True)
    return [entry.path for entry in filesystem.get_file_info(selector) if entry.is_file]


def test_scratch_on_s3(spark, s3_directory, s3_filesystem, expected_smote_rows):
    list_files = partial(list_s3_objects, s3_filesystem, s3_directory)
    check_scratch_is_released(spark, s3_directory, list_files, expected_smote_rows)


def test_scratch_in_an_iceberg_schema(spark, iceberg_warehouse, expected_smote_rows):
    spark.sql("CREATE SCHEMA iceberg.workflow_scratch")
    list_files = partial(list_local_files, iceberg_warehouse / "workflow_scratch")
    check_scratch_is_released(spark, "iceberg.workflow_scratch", list_files, expected_smote_rows)
    assert spark.sql("SHOW TABLES IN iceberg.workflow_scratch").collect() == []


def test_scratch_in_a_delta_schema(spark, tmp_path, request, expected_smote_rows):
    spark.sql(f"CREATE SCHEMA delta_scratch LOCATION '{tmp_path}'")
    spark.conf.set("spark.sql.sources.default", "delta")  # As on Databricks.
    request.addfinalizer(lambda: spark.conf.unset("spark.sql.sources.default"))
    list_files = partial(list_local_files, tmp_path)
    check_scratch_is_released(spark, "delta_scratch", list_files, expected_smote_rows)
    assert spark.sql("SHOW TABLES IN delta_scratch").collect() == []


def test_job_leaves_nothing_in_scratch_on_s3(resample, s3_directory, s3_filesystem):
    outcome = resample("--scratch", s3_directory, "--no-stable-input")

    assert outcome.status == 0, outcome.err
    assert count_labels(pq.read_table("out")) == {0: 3, 1: 3}
    assert list_s3_objects(s3_filesystem, s3_directory) == []
