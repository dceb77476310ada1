"""SIGINT, SIGTERM and SIGHUP as an exception that unwinds a job while Spark is still running.

Cleanup must not race with a write. So the exception is raised only after the run's Spark jobs are
cancelled, their tasks have exited, and any call into the JVM has returned. An exception raised
during such a call would leave it running in a JVM thread, where it could still create files.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn, Self

from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkimb.cli.cancellation import POLL_INTERVAL_SECONDS, JobCanceller
from sparkimb.distributed.spark_compat import jvm

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
#: Leaves cleanup half of the 30 seconds that Kubernetes allows between SIGTERM and SIGKILL.
CANCEL_TIMEOUT_SECONDS = 15.0
#: `timeout` and process wrappers deliver one signal twice.
_DUPLICATE_SIGNAL_SECONDS = 1.0


class SignalInterrupt(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class SignalHandler:
    """Raises `SignalInterrupt` once inside its `with` block. Only the main thread gets signals."""

    def __init__(self) -> None:
        self._previous_handlers: dict[int, Any] = {}
        self._canceller: JobCanceller | None = None
        self._signal_number: int | None = None
        self._signal_time = 0.0
        self._is_deferring = False
        self._jvm_call_depth = 0
        #: Set from the first signal until the exception is raised.
        self._cancel_thread: threading.Thread | None = None
        self._is_raising = False
        self._has_timed_out = False

    def __enter__(self) -> Self:
        for signum in _SIGNALS if _is_main_thread() else []:
            handler = signal.getsignal(signum)
            # nohup and a caller's own handler keep their effect. SIGINT always has a handler:
            # Python's, or PySpark's, which would cancel the caller's Spark jobs too.
            if handler == signal.SIG_DFL or (signum == signal.SIGINT and callable(handler)):
                self._previous_handlers[signum] = signal.signal(signum, self._handle_signal)
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        for signum, handler in self._previous_handlers.items():
            signal.signal(signum, handler)
        if self._signal_number is not None and not isinstance(error, SignalInterrupt):
            raise SignalInterrupt(self._signal_number) from error

    @contextmanager
    def attach_session(self, spark: SparkSession) -> Iterator[None]:
        """Inside this block, a signal first cancels the Spark jobs that the block started."""
        with ExitStack() as cleanup:
            if self._previous_handlers:
                # A new SparkContext installs its own SIGINT handler, even over SIG_IGN.
                has_sigint = signal.SIGINT in self._previous_handlers
                signal.signal(signal.SIGINT, self._handle_signal if has_sigint else signal.SIG_IGN)
                self._canceller = cleanup.enter_context(JobCanceller(spark))
                cleanup.callback(setattr, self, "_canceller", None)
                if not is_remote():
                    cleanup.enter_context(jvm.intercept_calls(spark, self._send_tracked_command))
            yield

    def defer_signals(self) -> None:
        """From now on, raise only at the end of the `with` block, so that cleanup completes."""
        self._is_deferring = True

    def _send_tracked_command(self, send_command: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_main_thread():
            return send_command(*args, **kwargs)
        self._jvm_call_depth += 1
        try:
            return send_command(*args, **kwargs)
        finally:
            self._jvm_call_depth -= 1
            if self._cancel_thread and not self._jvm_call_depth:
                self._raise_interrupt()

    def _handle_signal(self, signum: int, frame: object) -> None:
        if self._signal_number is None:
            self._signal_number, self._signal_time = signum, time.monotonic()
            if self._is_deferring:
                return
            if self._canceller:
                self._cancel_thread = threading.Thread(
                    target=self._cancel_jobs, args=(self._canceller, signum), daemon=True
                )
                self._cancel_thread.start()
            if not self._jvm_call_depth:
                self._raise_interrupt()
        elif self._has_timed_out and not self._is_raising:
            self._raise_interrupt()
        elif (
            signum == signal.SIGINT
            and time.monotonic() - self._signal_time > _DUPLICATE_SIGNAL_SECONDS
        ):
            self._cancel_thread = None  # A second Ctrl-C abandons the wait or the cleanup step.
            self._raise_interrupt()

    def _raise_interrupt(self) -> NoReturn:
        assert self._signal_number is not None
        self._is_raising = True
        thread, self._cancel_thread = self._cancel_thread, None
        if thread:
            thread.join(max(0, self._signal_time + CANCEL_TIMEOUT_SECONDS - time.monotonic()))
        raise SignalInterrupt(self._signal_number)

    def _cancel_jobs(self, canceller: JobCanceller, signal_number: int) -> None:
        """Runs in its own thread, since the main thread's connection to Spark may be in use."""
        deadline = self._signal_time + CANCEL_TIMEOUT_SECONDS
        with suppress(Exception):  # The JVM may have exited.
            # One JVM call may start several Spark jobs, or may not have started its first.
            while not self._is_raising and time.monotonic() < deadline:
                canceller.cancel_jobs()
                time.sleep(POLL_INTERVAL_SECONDS)
            if time.monotonic() < deadline:
                canceller.cancel_jobs()
                canceller.wait_until_idle(deadline)
        if not self._is_raising and self._cancel_thread:
            # The JVM call is blocked outside a Spark job, as on a network connection.
            self._has_timed_out = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal_number)
