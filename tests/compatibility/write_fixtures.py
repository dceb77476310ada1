"""Record what a release saves and samples, as fixtures that every later release must pass.

Run this from the root of the release's checkout:

    python -m tests.compatibility.write_fixtures

It writes `version_N`, where N is the release's format version, and keeps each fixture that
already exists there. The job files in `version_N/jobs` are not generated.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

from sparkimb.params.persistence import FORMAT_VERSION
from tests.compatibility import digests, snapshots, stages, tables

OUTPUT_DIRECTORY = Path(__file__).parent / f"version_{FORMAT_VERSION}"


def write_stages(spark: SparkSession) -> None:
    """Save each stage, with its parameters and predictions in a JSON file of the same name."""
    models = stages.fit_models(tables.make_model_table(spark, 200))
    for name, stage in (stages.make_unfitted_stages() | models).items():
        directory = OUTPUT_DIRECTORY / "stages" / name
        if directory.exists():
            continue
        stage.save(str(directory))
        _normalize_files(directory)
        expected = {
            "class": f"{type(stage).__module__}.{type(stage).__name__}",
            "spark_version": spark.version,
            "params": snapshots.describe_params(stage),
        }
        if isinstance(stage, PipelineModel):
            scoring_df = tables.make_scoring_table(spark)
            expected["predictions"] = snapshots.collect_predictions(stage, scoring_df)
        _write_json(directory.with_suffix(".json"), expected)


def write_digests(spark: SparkSession) -> None:
    path = OUTPUT_DIRECTORY / "digests.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for name, run_case in digests.CASES.items():
        if name not in recorded:
            recorded[name] = digests.compute_digest(run_case(spark))
            _write_json(path, recorded)


def _normalize_files(directory: Path) -> None:
    """Delete Hadoop's checksum and marker files, and remove the random suffix of part files."""
    for path in [*directory.rglob("*.crc"), *directory.rglob("_SUCCESS")]:
        path.unlink()
    for path in list(directory.rglob("part-*")):
        path.rename(path.with_name(path.name[: len("part-00000")] + path.suffix))


def _write_json(path: Path, values: dict[str, Any]) -> None:
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as spark:
        write_digests(spark)
        write_stages(spark)


if __name__ == "__main__":
    main()
