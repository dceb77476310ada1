"""The exception and warning classes, and helpers that format their messages."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Mapping

_LIBRARIES = {"sparkimb", "pyspark", "contextlib", "functools"}


class SparkimbError(ValueError):
    """Invalid input or parameters. The message states the cause and the fix.

    It is a subclass of `ValueError`.

    Examples
    --------
    >>> try:
    ...     SMOTE(k_neighbors=0)
    ... except SparkimbError as error:
    ...     print("k_neighbors" in str(error))
    True
    """


class SparkimbWarning(UserWarning):
    """The result differs from what was requested. The message states how.

    Filter on this category with the `warnings` module to ignore these warnings or raise them.

    Examples
    --------
    A class of 3 rows does not have 5 neighbors, so SMOTE uses fewer and warns:

    >>> import warnings
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", SparkimbWarning)
    ...     result = SMOTE(feature_cols=["amount"], k_neighbors=5).resample(df)
    >>> SparkimbWarning in [warning.category for warning in caught]
    True
    """


def warn_user(message: str) -> None:
    """Issue a `SparkimbWarning`, attributed to the nearest caller outside sparkimb and PySpark."""
    frame, stacklevel = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, SparkimbWarning, stacklevel=stacklevel)


def format_items(items: Iterable[object], max_items: int = 20) -> str:
    """Join the `repr` of each item for a message, truncated after `max_items`."""
    formatted = [repr(item) for item in items]
    suffix = f" and {len(formatted) - max_items:,} more" if len(formatted) > max_items else ""
    return (", ".join(formatted[:max_items]) or "none") + suffix


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `candidates`, or "" if none is close."""
    matches = difflib.get_close_matches(word, list(candidates), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def normalize_name(name: str) -> str:
    """Return `name` in lowercase, without hyphens and underscores."""
    return name.lower().replace("-", "").replace("_", "")


def resolve_alias(name: str, aliases: Mapping[str, Iterable[str]], noun: str) -> str:
    """Return the key of `aliases` that `name` matches, directly or through an alias."""
    for key, key_aliases in aliases.items():
        if normalize_name(name) in map(normalize_name, [key, *key_aliases]):
            return key
    raise SparkimbError(
        f"There is no {noun} {name!r}.{format_suggestion(name, aliases)} "
        f"The {noun}s are {format_items(aliases)}."
    )
