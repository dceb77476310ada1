"""Output of the status line to a terminal, a notebook or a log."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TextIO

from sparkimb.progress.status import Status

LOG_INTERVAL_SECONDS = 30.0

_ERASE_TO_LINE_END, _ERASE_TO_SCREEN_END, _CURSOR_UP = "\x1b[K", "\x1b[J", "\x1b[A"
#: A wrapped line could not be erased, and wide characters make `len` an underestimate.
_DISABLE_WRAP, _ENABLE_WRAP = "\x1b[?7l", "\x1b[?7h"


class Display(Protocol):
    def show(self, status: Status) -> None: ...

    def clear(self) -> None:
        """Remove the status, if it is shown and can be removed."""


class TerminalDisplay:
    """Redraws one line. The cursor stays in column 0, so other output overwrites the line."""

    def __init__(self, stream: TextIO, *, below_cursor: bool = False) -> None:
        """`below_cursor` leaves the cursor's line to Spark's console progress bar."""
        self._stream, self._below_cursor = stream, below_cursor
        self._is_shown = False

    def show(self, status: Status) -> None:
        line = status.format_line(self._get_column_count() - 1)
        text = f"\r{_ERASE_TO_LINE_END}{_DISABLE_WRAP}{line}{_ENABLE_WRAP}\r"
        self._is_shown = True
        self._write(f"\n{text}{_CURSOR_UP}" if self._below_cursor else text)

    def clear(self) -> None:
        if self._is_shown:
            self._write(f"\r{_ERASE_TO_SCREEN_END}")
            self._is_shown = False

    def _get_column_count(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        return 80

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


class NotebookDisplay:
    """Updates one IPython output. It is plain text, so a phase is never rendered as markup."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, status: Status) -> None:
        from IPython.display import display

        bundle = {"text/plain": status.format_line()}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)

    def clear(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/plain": ""}, raw=True)


class LogDisplay:
    """Appends a line every `LOG_INTERVAL_SECONDS`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._next_seconds = LOG_INTERVAL_SECONDS

    def show(self, status: Status) -> None:
        if status.elapsed_seconds >= self._next_seconds:
            self._next_seconds = status.elapsed_seconds + LOG_INTERVAL_SECONDS
            self._stream.write(f"{status.format_line()}\n")
            self._stream.flush()

    def clear(self) -> None:
        pass


def create_display(*, allow_log: bool, has_spark_bar: Callable[[], bool]) -> Display | None:
    """Return the display for this environment, or None if progress is not shown in it."""
    if os.environ.get("SPARKIMB_PROGRESS", "").lower() in ("0", "false", "off"):
        return None
    if _is_notebook():
        return NotebookDisplay()
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return TerminalDisplay(sys.stderr, below_cursor=has_spark_bar())
    return LogDisplay(sys.stderr) if allow_log else None


def _is_notebook() -> bool:
    """A notebook has already imported IPython. IPython's terminal shell has no kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
