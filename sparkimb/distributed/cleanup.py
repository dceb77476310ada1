"""Deleting files and tables at the latest when their session stops or the interpreter exits."""

import atexit
from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any
from weakref import WeakSet

from pyspark.sql import SparkSession

from sparkimb.distributed.spark_compat import jvm
from sparkimb.errors import warn_user

#: Each cleanup that has not run, with the object whose `stop` ends its session.
_pending: dict[Callable[[], None], Any] = {}
_hooked_owners: WeakSet[Any] = WeakSet()
_lock = RLock()


def register_cleanup(spark: SparkSession, delete: Callable[[], object]) -> Callable[[], None]:
    """Return a function that calls `delete` until it has succeeded once."""
    owner = jvm.get_context(spark) or spark

    def clean_up() -> None:
        if clean_up in _pending:
            delete()
            _pending.pop(clean_up, None)

    with _lock:
        _pending[clean_up] = owner
        if owner not in _hooked_owners:
            _hooked_owners.add(owner)
            _install_hooks(owner)
    return clean_up


def _install_hooks(owner: Any) -> None:
    """Wrap `owner.stop`: Spark has no stop callback, and a stopped session cannot drop a table."""
    stop = owner.stop

    @wraps(stop)
    def clean_up_and_stop(*arguments: Any, **options: Any) -> None:
        try:
            _run_pending(owner)
        finally:
            stop(*arguments, **options)

    owner.stop = clean_up_and_stop
    # Exit handlers run in reverse order, and this one needs the session's connection.
    atexit.unregister(_run_pending)
    atexit.register(_run_pending)


def _run_pending(owner: Any = None) -> None:
    """Run the cleanups of `owner`, or of every session."""
    for clean_up, cleanup_owner in _pending.copy().items():
        if owner is None or cleanup_owner is owner:
            try:
                clean_up()
            except Exception as error:
                message = f"Temporary data of sparkimb could not be deleted: {error}"
                warn_user(message)
