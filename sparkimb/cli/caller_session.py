"""Overriding and restoring the configuration of a Spark session that the caller started."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

#: Settings that a reader changes and cannot restore, because its DataFrame is lazy.
_READER_SETTINGS = ("spark.sql.legacy.javaCharsets",)


@dataclass
class _SavedSettings:
    #: The number of jobs that are running on the session.
    job_count: int = 0
    #: None stands for a setting that was not set.
    values: dict[str, str | None] = field(default_factory=dict)


_saved_settings: dict[SparkSession, _SavedSettings] = {}
_lock = threading.Lock()


@contextmanager
def override_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply `settings`. The last concurrent job to exit restores them, and those of the readers.

    Other settings are not restored, since another thread of the caller may have changed them.
    """
    with _lock:
        saved = _saved_settings.setdefault(spark, _SavedSettings())
        saved.job_count += 1
    try:
        with _lock:
            for key in {*_READER_SETTINGS, *settings} - saved.values.keys():
                with suppress(PySparkException):  # Serverless compute hides most settings.
                    saved.values[key] = spark.conf.get(key, None)
        for key, value in settings.items():
            if spark.conf.get(key, None) != value:  # Spark refuses to set a static setting.
                spark.conf.set(key, value)
        yield
    finally:
        with _lock:
            saved.job_count -= 1
            if not saved.job_count:
                del _saved_settings[spark]
                _restore_settings(spark, saved.values)


def _restore_settings(spark: SparkSession, values: Mapping[str, str | None]) -> None:
    for key, value in values.items():
        if spark.conf.get(key, None) == value:
            continue
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)
