"""The rows that `validationIndicatorCol` flags. They bypass samplers and class weights."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.checkpoints import CachingUnsupportedError
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.ml.stages import get_first_param


def get_validation_cols(stages: Iterable[Any]) -> list[str]:
    """Return the distinct columns that flag the estimators' validation rows."""
    estimators = (stage for stage in stages if isinstance(stage, Estimator))
    names = (get_first_param(estimator, "validationIndicatorCol") for estimator in estimators)
    return list(dict.fromkeys(filter(None, names)))


def is_training_row(columns: ColumnResolver, validation_cols: Iterable[str]) -> Column:
    """A condition on `columns.frame`. As in MLlib, a row with a null flag is not trained on."""
    condition = F.lit(True)
    for name in validation_cols:
        flag = F.col(columns.find(name, "validationIndicatorCol").name).cast("boolean")
        condition &= flag.eqNullSafe(False)
    return condition


def split_validation_rows(
    df: DataFrame, validation_cols: Sequence[str], storage: IntermediateStorage
) -> tuple[DataFrame, DataFrame | None]:
    """Return the training rows and the others, which are None without `validation_cols`."""
    if not validation_cols:
        return df, None
    is_training = is_training_row(ColumnResolver(df), validation_cols)
    with suppress(CachingUnsupportedError):  # A random flag must have the same value in both parts.
        df = storage.checkpoint_with_aliases(df)
    frame = ColumnResolver(df).frame
    training, validation = frame.filter(is_training), frame.filter(~is_training)
    return rename_columns(training, *df.columns), rename_columns(validation, *df.columns)


def append_validation_rows(training: DataFrame, validation: DataFrame | None) -> DataFrame:
    """Return both parts. Columns appended to `training` get neutral values in `validation`."""
    if validation is None:
        return training
    added_fields = training.schema.fields[len(validation.columns) :]
    return training.union(
        validation.select("*", *(_get_neutral_value(field.dataType) for field in added_fields))
    )


def _get_neutral_value(data_type: T.DataType) -> Column:
    """A weight of 1, or the provenance of an original row."""
    if isinstance(data_type, T.StructType):
        values = (F.lit(False if field.name == "is_new" else None) for field in data_type)
        return F.struct(*values).cast(data_type)
    return F.lit(1 if isinstance(data_type, T.NumericType) else None).cast(data_type)
