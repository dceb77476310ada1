"""JSON descriptions of a stage and its predictions, to compare across releases."""

from typing import Any

from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.linalg import Vector
from pyspark.ml.param import Param, Params
from pyspark.sql import DataFrame


def describe_params(value: Any, path: str = "stage") -> dict[str, str]:
    """Return each class name and parameter value in a stage and its nested stages, by path.

    Of Spark's own stages only explicit values are listed, as defaults vary with its version.
    """
    if isinstance(value, Params):
        is_sparkimb = type(value).__module__.startswith("sparkimb.")
        children = {
            param.name: value.getOrDefault(param)
            for param in value.params
            if is_sparkimb or value.isSet(param)
        }
        if isinstance(value, PipelineModel):
            children = {"stages": value.stages}
    elif isinstance(value, list) and any(isinstance(item, Params | dict) for item in value):
        children = dict(enumerate(value))
    elif isinstance(value, dict) and any(isinstance(key, Param) for key in value):
        children = {param.name: item for param, item in value.items()}
    else:
        return {path: repr(value)}
    description = {path: type(value).__name__}
    for name, child in children.items():
        description |= describe_params(child, f"{path}.{name}")
    return description


def collect_predictions(model: Transformer, df: DataFrame) -> dict[str, list[Any]]:
    """Return the values of each column that `model` adds or changes, with vectors flattened."""
    input_rows, rows = (
        sorted(table.collect(), key=lambda row: row.id) for table in (df, model.transform(df))
    )
    predictions = {}
    for name in rows[0].asDict():
        values = [row[name] for row in rows]
        if name in df.columns and values == [row[name] for row in input_rows]:
            continue
        if isinstance(values[0], Vector):
            values = [item for vector in values for item in vector.toArray().tolist()]
        predictions[name] = values
    return predictions
