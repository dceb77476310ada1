"""Labels made by a `StringIndexer`, whose `__unknown` index is not a class."""

from collections.abc import Collection

from pyspark.ml import Transformer
from pyspark.ml.feature import StringIndexerModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.labels import get_unknown_index
from sparkimb.errors import SparkimbError
from sparkimb.ml.stages import get_first_param


def drop_unknown_class(df: DataFrame, label_col: str) -> DataFrame:
    """Remove `__unknown` from the label's metadata, from which MLlib counts the classes."""
    columns = ColumnResolver(df)
    for label in columns.find_all(label_col):
        if (unknown_index := get_unknown_index(label)) is None:
            continue
        if row_count := columns.frame.filter(F.col(label.name) == unknown_index).count():
            raise SparkimbError(
                f"Column {label_col!r} is the index of a null or unseen label in {row_count:,} of "
                "the training rows, which would become a class. Filter those rows out, or set "
                "handleInvalid='skip' on the label's StringIndexer."
            )
        attribute = label.metadata["ml_attr"]
        metadata = label.metadata | {"ml_attr": attribute | {"vals": attribute["vals"][:-1]}}
        df = df.withMetadata(columns.get_column_name(label), metadata)
    return df


def make_scoring_indexers(
    indexer: StringIndexerModel, label_cols: Collection[str]
) -> list[Transformer]:
    """Return equivalent stages that neither fail on nor drop a row whose label is unknown.

    `label_cols` are in lower case. Feature columns retain the indexer's `handleInvalid`.
    """
    outputs = get_first_param(indexer, "outputCols") or [indexer.getOutputCol()]
    labels = [index for index, name in enumerate(outputs) if name.lower() in label_cols]
    features = [index for index in range(len(outputs)) if index not in labels]
    if not labels or indexer.getHandleInvalid() == "keep":
        return [indexer]
    if not features:
        return [indexer.copy({indexer.handleInvalid: "keep"})]
    inputs, values = indexer.getInputCols(), indexer.labelsArray
    return [
        StringIndexerModel.from_arrays_of_labels(
            [list(values[index]) for index in indices],
            [inputs[index] for index in indices],
            [outputs[index] for index in indices],
            handle_invalid,
        )
        for indices, handle_invalid in ((features, indexer.getHandleInvalid()), (labels, "keep"))
    ]
