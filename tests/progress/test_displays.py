import io
import sys
from types import SimpleNamespace
from unittest.mock import Mock, call

import pytest

from sparkimb.progress.displays import (
    LogDisplay,
    NotebookDisplay,
    TerminalDisplay,
    create_display,
)
from sparkimb.progress.status import Status
from tests.progress.support import FakeTerminal


@pytest.mark.parametrize(
    ("stream_class", "shell", "allow_log", "variables", "expected_class"),
    [
        (FakeTerminal, None, False, {}, TerminalDisplay),
        (FakeTerminal, SimpleNamespace(), False, {}, TerminalDisplay),
        (FakeTerminal, None, True, {"TERM": "dumb"}, LogDisplay),
        (FakeTerminal, None, True, {"SPARKIMB_PROGRESS": "0"}, type(None)),
        (io.StringIO, None, False, {}, type(None)),
        (io.StringIO, None, True, {}, LogDisplay),
        (io.StringIO, SimpleNamespace(kernel=1), False, {}, NotebookDisplay),
        (io.StringIO, SimpleNamespace(kernel=1), False, {"SPARKIMB_PROGRESS": "0"}, type(None)),
    ],
)
def test_display_depends_on_the_environment(
    monkeypatch, stream_class, shell, allow_log, variables, expected_class
):
    monkeypatch.setattr(sys, "stderr", stream_class())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    for name, value in ({"TERM": "xterm", "SPARKIMB_PROGRESS": ""} | variables).items():
        monkeypatch.setenv(name, value)

    assert type(create_display(allow_log=allow_log, has_spark_bar=lambda: False)) is expected_class


def test_terminal_line_is_redrawn_without_a_newline_and_erased_once():
    stream = FakeTerminal()
    display = TerminalDisplay(stream)

    display.clear()
    assert stream.getvalue() == ""
    display.show(Status(3, "x" * 100))
    display.clear()
    display.clear()

    assert stream.getvalue() == f"\r\x1b[K\x1b[?7l[   3.0 s] {'x' * 65}...\x1b[?7h\r\r\x1b[J"


def test_terminal_line_below_sparks_bar_restores_the_cursor():
    stream = FakeTerminal()

    TerminalDisplay(stream, below_cursor=True).show(Status(3, "Editing"))

    assert stream.getvalue().startswith("\n\r")
    assert stream.getvalue().endswith("\r\x1b[A")


def test_log_has_one_plain_line_per_interval():
    stream = io.StringIO()
    display = LogDisplay(stream)

    for seconds in (3, 29, 31, 60, 61):
        display.show(Status(seconds, "Editing"))
    display.clear()

    assert stream.getvalue() == "[  31.0 s] Editing\n[  61.0 s] Editing\n"


def test_notebook_has_one_plain_text_output(monkeypatch):
    ipython_display = Mock()
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=ipython_display))
    display = NotebookDisplay()

    display.show(Status(3, "<b>"))
    display.show(Status(4, "Editing"))
    display.clear()

    assert ipython_display.mock_calls == [
        call({"text/plain": "[   3.0 s] <b>"}, raw=True, display_id=True),
        call().update({"text/plain": "[   4.0 s] Editing"}, raw=True),
        call().update({"text/plain": ""}, raw=True),
    ]
