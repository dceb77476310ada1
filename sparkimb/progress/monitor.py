"""The progress state of one call, and the thread that displays it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from typing import Any, Protocol

from sparkimb.progress.displays import Display
from sparkimb.progress.status import RemainingTimeEstimator, Status, WorkCount, format_work

#: A call that is shorter than this is neither polled nor displayed.
DELAY_SECONDS = 3.0
POLL_INTERVAL_SECONDS = 0.5
#: Bounds the wait for a poll that is blocked in an unresponsive JVM.
_JOIN_TIMEOUT_SECONDS = 2.0

#: Held by the monitor that is displayed, so that concurrent calls share one line.
_display_ownership = threading.Lock()


class TaskSource(Protocol):
    """The Spark tasks of one call."""

    def include_current_thread(self) -> AbstractContextManager[None]:
        """Attribute to the call the jobs that the current thread starts in the block."""

    def get_stage_count(self) -> WorkCount | None:
        """Return the task count of the oldest running stage."""


def ignore_work(count: int) -> None:
    """The `advance` function of `track_work` when no progress is displayed."""


def _get_ignore_work() -> Callable[[int], None]:
    return ignore_work


class WorkCounter:
    """The thread-safe `advance` function of a `track_work` block."""

    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit, self._completed = total, unit, 0
        self._lock = threading.Lock()

    def __call__(self, count: int) -> None:
        with self._lock:
            self._completed += int(count)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as a no-op, so that a Spark closure may capture the counter."""
        return _get_ignore_work, ()

    def get_count(self) -> WorkCount:
        return WorkCount(self, self._completed, self._total, self._unit)


class ProgressMonitor:
    """Polls and displays one call. No failure of `display` or `tasks` reaches the caller."""

    def __init__(
        self,
        display: Display,
        tasks: TaskSource,
        start_time: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`start_time` is the `clock` value from which elapsed time is shown, by default now."""
        self.phase = "Running"
        self.tasks = tasks
        #: The open `track_work` blocks, outermost first.
        self.counters: list[WorkCounter] = []
        self._display, self._clock = display, clock
        self._start_time = clock() if start_time is None else start_time
        self._estimator = RemainingTimeEstimator()
        self._has_task_error = self._owns_display = False
        self._display_lock = threading.RLock()
        self._stop_event = threading.Event()
        # A notebook kernel finds the cell of an output in the context.
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._poll,), name="sparkimb-progress", daemon=True
        )

    @property
    def is_stopped(self) -> bool:
        return self._stop_event.is_set()

    def start(self) -> None:
        with suppress(RuntimeError):  # The process cannot start another thread.
            self._thread.start()

    def stop(self) -> None:
        """Clear the display and wait for the thread to exit."""
        self._stop_event.set()
        self._release_display()
        if self._thread.is_alive():
            self._thread.join(_JOIN_TIMEOUT_SECONDS)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Clear the display, and do not redraw it inside the block."""
        with self._display_lock:
            with suppress(Exception):
                self._display.clear()
            yield

    def refresh(self) -> None:
        """Sample the progress, and display it unless a concurrent call is displayed."""
        count, now = self._get_count(), self._clock()
        work = format_work(count, self._estimator.estimate_seconds(count, now)) if count else ""
        with self._display_lock:
            if self.is_stopped:
                return
            self._owns_display = self._owns_display or _display_ownership.acquire(blocking=False)
            if self._owns_display:
                self._display.show(Status(now - self._start_time, self.phase, work))

    def _get_count(self) -> WorkCount | None:
        for counter in self.counters[:1]:  # A slice, because another thread may empty the list.
            return counter.get_count()
        try:
            return None if self._has_task_error else self.tasks.get_stage_count()
        except Exception:  # The JVM has exited, or the platform restricts its status API.
            self._has_task_error = True
            return None

    def _poll(self) -> None:
        timeout = DELAY_SECONDS
        with suppress(Exception):  # The stream may be closed.
            while not self._stop_event.wait(timeout):
                self.refresh()
                timeout = POLL_INTERVAL_SECONDS
        self._release_display()  # A second interrupt may abort `stop`.

    def _release_display(self) -> None:
        with self._display_lock:
            if self._owns_display:
                with suppress(Exception):
                    self._display.clear()
                self._owns_display = False
                _display_ownership.release()
