"""Reading plain files: Parquet, ORC, Avro, JSON and CSV."""

from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.utils import is_remote

from sparkimb.errors import SparkimbError
from sparkimb.io.file_set import FileSet, describe_files, get_input_files, list_files
from sparkimb.io.formats import detect_format
from sparkimb.io.input_data import InputData
from sparkimb.io.locations import Location
from sparkimb.io.partition_values import preserve_partition_values
from sparkimb.io.paths import LocalPath, StoragePath
from sparkimb.io.schema_merge import explain_merge_failure
from sparkimb.io.text_input import TextInput


def read_files(
    spark: SparkSession, source: Location, path: StoragePath, text: TextInput
) -> InputData:
    """Read the file, directory or glob `path`. A CSV's columns are text: see `TextInput.parse`."""
    files = list_files(spark, source, path)
    if source.has_default_format:
        format_name = detect_format(files.paths) or source.format
        source = replace(source, format=format_name, has_default_format=False)
        text.check_params(source)
    if source.is_text:
        return InputData(source, text.read(files, source), describe_files(files.paths), True)
    if source.format == "parquet" and isinstance(path, LocalPath) and path.local.is_file():
        with path.local.open("rb") as file:
            if file.read(3) != b"PAR":
                raise SparkimbError(
                    f"The input {source} is not a Parquet file. Give --input-format."
                )
    df = _read_binary_files(files, source.format or "parquet")
    paths = files.paths if is_remote() else get_input_files(df)
    return InputData(source, df, describe_files(paths), is_snapshot=True)


def _read_binary_files(files: FileSet, format_name: str) -> DataFrame:
    # Without mergeSchema, Spark takes the columns of one file for all of them.
    options = {"mergeschema": "true", **files.options}

    def load(schema: T.StructType | None) -> DataFrame:
        if is_remote():  # The server would list a directory again at each action.
            return files.load(format_name, schema, **options)
        # A classic DataFrame keeps its listing, and one directory lists faster than many paths.
        return files.spark.read.load(files.pattern, format_name, schema, **options)

    with explain_merge_failure(files, format_name):
        df = load(None)
        inferred_schema = df.schema
    schema = preserve_partition_values(inferred_schema, files)
    # Given the schema, a Connect server does not read the footers again.
    return load(schema) if is_remote() or schema != inferred_schema else df
