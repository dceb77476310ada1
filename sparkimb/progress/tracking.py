"""The hooks through which a call reports its phases and work. Phases also go to `logging`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from sparkimb.progress.monitor import ProgressMonitor, WorkCounter, ignore_work

LOGGER = logging.getLogger("sparkimb.progress")
_is_suppressed = ContextVar("is_suppressed", default=False)
_monitor: ContextVar[ProgressMonitor | None] = ContextVar("monitor", default=None)
#: The `time.monotonic` at which the command started, or None in a library call.
command_start_time: ContextVar[float | None] = ContextVar("command_start_time", default=None)

Value = TypeVar("Value")


@contextmanager
def set_context_variable(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def get_monitor() -> ProgressMonitor | None:
    """Return the monitor of the current call, or None if its progress is not displayed."""
    monitor = _monitor.get()
    return None if monitor is None or monitor.is_stopped else monitor


@contextmanager
def run_monitor(monitor: ProgressMonitor) -> Iterator[None]:
    """Run `monitor` during the block, and pass the block's phases and work to it."""
    with set_context_variable(_monitor, monitor):
        try:
            monitor.start()
            yield
        finally:
            monitor.stop()


def log_phase(description: str) -> None:
    """Report the start of a phase, which lasts until the next call."""
    if _is_suppressed.get():
        return
    if monitor := get_monitor():
        monitor.phase = description
    if LOGGER.isEnabledFor(logging.INFO):
        with pause_progress():
            LOGGER.info("%s", description)


def suppress_phase_logs() -> AbstractContextManager[None]:
    """Suppress `log_phase` inside the block, so that the current phase covers all of it."""
    return set_context_variable(_is_suppressed, True)


def pause_progress() -> AbstractContextManager[None]:
    """Remove the status line during the block, which may then write to the terminal."""
    monitor = get_monitor()
    return monitor.pause() if monitor else nullcontext()


@contextmanager
def track_work(total: int, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`, which reports that `count` more of `total` units are complete.

    Enter the block in the thread of the call; any thread may call `advance`. The outermost open
    block is displayed, instead of Spark's task counts. `advance` is a no-op in a Spark worker and
    when no progress is displayed. `unit` is a plural noun.
    """
    monitor = get_monitor()
    if monitor is None or total <= 0:
        yield ignore_work
        return
    counter = WorkCounter(int(total), unit)
    monitor.counters.append(counter)
    try:
        yield counter
    finally:
        monitor.counters.remove(counter)
