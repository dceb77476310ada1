"""Finding the files whose schemas Spark cannot merge."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.file_set import FileSet


@contextmanager
def explain_merge_failure(files: FileSet, format_name: str) -> Iterator[None]:
    """Replace Spark's error for conflicting types with one that names two files and a column."""
    try:
        yield
    except JVM_ERRORS as error:
        if not _is_merge_failure(error):
            raise
        raise SparkimbError(_describe_conflict(files, format_name)) from error


def _is_merge_failure(error: Exception) -> bool:
    return "CANNOT_MERGE" in str(error)


def _describe_conflict(files: FileSet, format_name: str) -> str:
    paths = files.paths

    def read_types(*subset: str) -> dict[str, str]:
        selected = replace(files, paths=list(subset), partition_columns=[])
        return dict(selected.load(format_name, mergeschema="true").dtypes)

    def has_conflict(*subset: str) -> bool:
        try:
            read_types(*subset)
        except JVM_ERRORS as error:
            if _is_merge_failure(error):
                return True
            raise
        return False

    # Two binary searches, since each schema costs a Spark job.
    last = bisect_left(range(len(paths)), True, 1, key=lambda i: has_conflict(*paths[: i + 1]))
    first = bisect_left(range(last), True, key=lambda i: has_conflict(*paths[: i + 1], paths[last]))
    first_types = {name.lower(): type_name for name, type_name in read_types(paths[first]).items()}
    name, type_name = next(
        (name, type_name)
        for name, type_name in read_types(paths[last]).items()
        if first_types.get(name.lower(), type_name) != type_name
    )
    return (
        f"Column {name!r} is {first_types[name.lower()]} in {mask_credentials(paths[first])}, but "
        f"{type_name} in {mask_credentials(paths[last])}. Rewrite the files with one type, "
        "or narrow --input."
    )
