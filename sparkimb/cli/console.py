"""Terminal output: progress lines, and a one-line message for a failure."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pyspark.errors import PythonException

from sparkimb.errors import SparkimbError, SparkimbWarning
from sparkimb.io.credentials import Credentials
from sparkimb.progress import LOGGER
from sparkimb.progress.status import format_elapsed
from sparkimb.progress.tracking import command_start_time, set_context_variable

_JAVA_CAUSE = re.compile(r"^(?:Caused by)?: (?:[\w$]+\.)+(\w+(?::.*)?)$", re.MULTILINE)
_PYTHON_CAUSE = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception)\b.*)$", re.MULTILINE)
#: Messages for failures that common input files cause, keyed by a substring of Spark's error.
_EXPLANATIONS = {
    "TIMESTAMP(NANOS": (
        "Spark cannot read the input's nanosecond timestamps. Save it with "
        "to_parquet(..., coerce_timestamps='us'), or read them as integers with "
        "--spark-conf spark.sql.legacy.parquet.nanosAsLong=true."
    ),
}


class _PhasePrinter(logging.Handler):
    def __init__(self, start_time: float) -> None:
        super().__init__()
        self._start_time = start_time

    def emit(self, record: logging.LogRecord) -> None:
        elapsed = format_elapsed(time.monotonic() - self._start_time)
        with suppress(OSError):  # After a hangup there is no terminal, and cleanup must continue.
            print(f"{elapsed} {record.getMessage()}", file=sys.stderr, flush=True)


@contextmanager
def attach_phase_handler(handler: logging.Handler) -> Iterator[None]:
    """Pass each phase to `handler` as it begins."""
    level = LOGGER.level
    LOGGER.setLevel(logging.INFO)
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)


@contextmanager
def configure_console(*, verbose: bool) -> Iterator[None]:
    """Print each phase with the elapsed time, and suppress redundant warnings."""
    start_time = time.monotonic()
    with (
        warnings.catch_warnings(),
        attach_phase_handler(_PhasePrinter(start_time)),
        set_context_variable(command_start_time, start_time),
        _disable_query_error_logs(),
    ):
        warnings.simplefilter("ignore", SparkimbWarning)  # The report lists them.
        if not verbose:
            warnings.simplefilter("ignore", FutureWarning)
        yield


@contextmanager
def _disable_query_error_logs() -> Iterator[None]:
    """PySpark 4 logs a failed query as JSON, with its stack trace, before it raises."""
    with ExitStack() as restore:
        with suppress(ImportError):
            from pyspark.logger import PySparkLogger

            for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
                logger = PySparkLogger.getLogger(name)
                restore.callback(setattr, logger, "disabled", logger.disabled)
                logger.disabled = True
        yield


def format_error(error: Exception, credentials: Credentials) -> str:
    """Return the cause of `error` on one line, without credentials or stack traces."""
    text = credentials.mask(str(error)).strip() or type(error).__name__
    if isinstance(error, SparkimbError | OSError):
        return " ".join(text.splitlines())
    for substring, explanation in _EXPLANATIONS.items():
        if substring in text:
            return explanation
    is_python_error = isinstance(error, PythonException)
    causes = (_PYTHON_CAUSE if is_python_error else _JAVA_CAUSE).findall(text) or text.splitlines()[
        :1
    ]
    # Spark's outermost message says what it was doing, and the innermost what went wrong.
    messages = causes[-1:] if is_python_error else dict.fromkeys([causes[0], causes[-1]])
    cause = " ".join(message[:300].rstrip(".") + "." for message in messages)
    return f"Spark failed: {cause} Add --verbose for the details."
