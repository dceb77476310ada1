"""Saving and loading in Spark ML's directory layout, through DataFrames and without pickle.

`metadata` holds one line of JSON. It refers by index to what JSON cannot hold: NumPy arrays,
which are in `arrays`, and other stages, which save themselves under `stages`.
"""

import io
import json
import math
import os
import pkgutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParams

FORMAT_VERSION = 1
_CHUNK_BYTES = 1 << 19


class PersistableParams(TypedParams, MLReadable[Any], MLWritable):
    """Saves its parameters and its `_get_state`. Loading calls the class with no arguments."""

    #: By key in the saved state, the name of each fitted attribute that needs no conversion.
    _saved_attributes: ClassVar[dict[str, str]] = {}

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.read().load(os.fspath(path))

    def _get_state(self) -> dict[str, Any]:
        """Return the fitted state: JSON-like values, NumPy arrays and stages, nested in any way."""
        return {key: getattr(self, name) for key, name in self._saved_attributes.items()}

    def _set_state(self, state: dict[str, Any]) -> None:
        """Apply the result of `_get_state`. The parameters are already set."""
        vars(self).update({name: state[key] for key, name in self._saved_attributes.items()})


class _ValueCodec:
    """Encodes values as JSON and decodes them. Every JSON object has one key: {tag: content}."""

    def __init__(self, arrays: list[np.ndarray], stages: list[Any]) -> None:
        self.arrays, self.stages = arrays, stages

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, MLWritable):
            self.stages.append(value)
            return {"stage": len(self.stages) - 1}
        raise SparkimbError(
            f"A {type(value).__name__} cannot be saved. Use plain values, arrays of them, "
            "and stages that are MLWritable."
        )

    def decode(self, value: Any) -> Any:
        match value:
            case [*items]:
                return [self.decode(item) for item in items]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": index}:
                return self.arrays[index]
            case {"stage": index}:
                return self.stages[index]
        return value


class _Writer(MLWriter):
    def __init__(self, instance: PersistableParams) -> None:
        super().__init__()
        self.instance = instance

    def save(self, path: str | os.PathLike[str]) -> None:
        path, spark, instance = os.fspath(path), self.sparkSession, self.instance
        codec = _ValueCodec([], [])
        metadata = {
            "class": f"{type(instance).__module__}.{type(instance).__name__}",
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark.version,
            "formatVersion": FORMAT_VERSION,
            "uid": instance.uid,
            "paramMap": {p.name: codec.encode(v) for p, v in instance._paramMap.items()},
            "defaultParamMap": {
                p.name: codec.encode(v) for p, v in instance._defaultParamMap.items()
            },
            "state": {name: codec.encode(v) for name, v in instance._get_state().items()},
            "arrays": len(codec.arrays),
            "stages": len(codec.stages),
        }
        if self.shouldOverwrite:
            _clear_directory(spark, path)
        metadata_row = spark.range(1, numPartitions=1).select(
            F.lit(json.dumps(metadata)).alias("value")
        )
        metadata_row.write.text(f"{path}/metadata")
        if codec.arrays:
            _write_arrays(spark, f"{path}/arrays", codec.arrays)
        for index, stage in enumerate(codec.stages):
            stage.write().session(spark).save(f"{path}/stages/{index}")


class _Reader(MLReader[Any]):
    def __init__(self, stage_class: type[PersistableParams]) -> None:
        super().__init__()
        self.stage_class = stage_class

    def load(self, path: str) -> PersistableParams:
        spark = self.sparkSession
        with _translate_errors(f"{path}/metadata"):
            metadata = _read_metadata(spark, path)
            stage_class = self._resolve_class(metadata, path)
            array_count, stage_indices = metadata["arrays"], range(metadata["stages"])
        with _translate_errors(f"{path}/arrays"):
            arrays = _read_arrays(spark, f"{path}/arrays") if array_count else []
        stages = [_load_stage(spark, f"{path}/stages/{index}") for index in stage_indices]
        with _translate_errors(path):
            codec = _ValueCodec(arrays, stages)
            values, defaults, state = (
                {name: codec.decode(value) for name, value in metadata[section].items()}
                for section in ("paramMap", "defaultParamMap", "state")
            )
            instance = (
                stage_class()._resetUid(metadata["uid"]).setParams(**values)._setDefault(**defaults)
            )
            instance._set_state(state)
        return instance

    def _resolve_class(self, metadata: dict[str, Any], path: str) -> Any:
        """Return the saved class, if this release and this reader can load it."""
        if metadata.get("formatVersion", 0) > FORMAT_VERSION:
            raise _LoadError(
                f"{path} is in format version {metadata['formatVersion']}, and this release reads "
                f"up to version {FORMAT_VERSION}. Upgrade sparkimb."
            )
        stage_class = _import_saved_class(metadata)
        if not issubclass(stage_class, self.stage_class):
            raise _LoadError(
                f"{path} holds a {stage_class.__name__}, not a {self.stage_class.__name__}. "
                f"Load it with {stage_class.__module__}.{stage_class.__name__}.load."
            )
        return stage_class


class _LoadError(SparkimbError):
    """A failure to load a stage, with a message that already names the path."""


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    """Raise any failure to read `path` as a `SparkimbError` that names it.

    Spark, Py4J, gRPC, JSON, ZIP and NumPy each raise their own types for a damaged file.
    """
    try:
        yield
    except _LoadError:
        raise
    except Exception as error:
        # The text of a Py4JJavaError starts with the gateway call, not with the cause.
        cause = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
        remedy = (
            "Install the package that defines the saved class."
            if isinstance(error, ImportError)
            else "Check that the path is the one passed to save(), that no file under it is "
            "missing, truncated or corrupt, and that a newer Spark did not save it."
        )
        raise _LoadError(
            f"Cannot load {path} ({type(error).__name__}: {cause}). {remedy}"
        ) from error


def _load_stage(spark: SparkSession, path: str) -> Any:
    """Load a nested stage of any class."""
    with _translate_errors(path):
        return _import_saved_class(_read_metadata(spark, path)).load(path)


def _read_metadata(spark: SparkSession, path: str) -> dict[str, Any]:
    lines = spark.read.text(f"{path}/metadata").take(1)
    if not lines:
        raise EOFError("the metadata is empty")
    return json.loads(lines[0].value)


def _import_saved_class(metadata: dict[str, Any]) -> Any:
    module, _, name = metadata["class"].replace("org.apache.spark", "pyspark").rpartition(".")
    return pkgutil.resolve_name(f"{module}:{name}")


def _clear_directory(spark: SparkSession, path: str) -> None:
    # The DataFrame API cannot delete, but a table with no partitions overwrites with no files.
    empty_writer = spark.range(0).selectExpr("id", "'' AS value").write.partitionBy("id")
    empty_writer.mode("overwrite").option("partitionOverwriteMode", "static").text(path)


def _write_arrays(spark: SparkSession, path: str, arrays: list[np.ndarray]) -> None:
    archive = io.BytesIO()
    np.savez(archive, *arrays)
    data = archive.getvalue()
    chunks = [
        (offset, data[offset : offset + _CHUNK_BYTES])
        for offset in range(0, len(data), _CHUNK_BYTES)
    ]
    spark.createDataFrame(chunks, "offset long, chunk binary").write.parquet(path)


def _read_arrays(spark: SparkSession, path: str) -> list[np.ndarray]:
    """Return the saved arrays. The archive's checksums detect a missing or altered chunk."""
    chunks = sorted(spark.read.parquet(path).collect())
    data = io.BytesIO(b"".join(row.chunk for row in chunks))
    with np.lib.npyio.NpzFile(data, allow_pickle=False) as archive:
        return [archive[name] for name in archive.files]
