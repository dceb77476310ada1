import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from sparkimb.cli.console import attach_phase_handler
from sparkimb.progress import log_phase, suppress_phase_logs, track_work
from sparkimb.progress.monitor import ProgressMonitor, ignore_work
from sparkimb.progress.status import WorkCount
from sparkimb.progress.tracking import run_monitor
from tests.progress.support import (
    TIMEOUT_SECONDS,
    FakeClock,
    FakeTasks,
    RecordingDisplay,
    list_progress_threads,
)

DELAY_SETTING = "sparkimb.progress.monitor.DELAY_SECONDS"


@pytest.fixture(autouse=True)
def disable_polling(monkeypatch):
    monkeypatch.setattr(DELAY_SETTING, 3_600)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def display():
    return RecordingDisplay()


@pytest.fixture
def monitor(display, clock):
    return ProgressMonitor(display, FakeTasks(), clock=clock)


def test_short_call_is_neither_polled_nor_displayed(monitor, display):
    with run_monitor(monitor):
        log_phase("Editing")

    assert monitor.tasks.poll_count == 0
    assert not display.shown_event.is_set()
    assert list_progress_threads() == []


def test_line_has_the_phase_fraction_and_remaining_time(monitor, display, clock):
    with run_monitor(monitor):
        log_phase("Editing")
        with suppress_phase_logs():
            log_phase("Counting classes")
        for clock.now, completed in ((3, 0), (13, 16)):
            monitor.tasks.count = WorkCount(7, completed, 64, "tasks", 2, is_spark_stage=True)
            monitor.refresh()

        assert display.line == "[  13.0 s] Editing: stage at 25% of 64 tasks, about 30 s left"


def test_outermost_work_is_displayed_and_advances_from_any_thread(monitor, display):
    monitor.tasks.count = WorkCount(7, 1, 2, "tasks")
    with run_monitor(monitor):
        with track_work(4_000, "queries") as advance, track_work(10) as advance_inner:
            with ThreadPoolExecutor(4) as executor:
                list(executor.map(advance, [1] * 1_000))
            advance_inner(9)
            monitor.refresh()
            assert display.line.endswith(": 25% of 4,000 queries")
        monitor.refresh()
        assert display.line.endswith(": 50% of 2 tasks")


def test_advance_is_a_no_op_without_a_call_or_work_and_in_a_worker(monitor):
    with track_work(10) as advance:
        assert advance is ignore_work
    with run_monitor(monitor), track_work(0) as advance_empty, track_work(10) as advance:
        assert advance_empty is ignore_work
        assert pickle.loads(pickle.dumps(advance)) is ignore_work


@pytest.mark.parametrize("error_class", [ValueError, KeyboardInterrupt])
def test_error_leaves_no_thread_or_line(monkeypatch, monitor, display, error_class):
    monkeypatch.setattr(DELAY_SETTING, 0)

    with pytest.raises(error_class), run_monitor(monitor):
        assert display.shown_event.wait(TIMEOUT_SECONDS)
        raise error_class

    monitor.refresh()  # A poll that was blocked in the JVM draws nothing.
    assert display.line is None
    assert list_progress_threads() == []


def test_display_error_does_not_fail_the_call(monkeypatch):
    monkeypatch.setattr(DELAY_SETTING, 0)
    display = Mock(**{"show.side_effect": OSError, "clear.side_effect": OSError})

    with run_monitor(ProgressMonitor(display, FakeTasks())):
        for thread in list_progress_threads():
            thread.join(TIMEOUT_SECONDS)

    assert display.show.call_count == 1


def test_status_api_error_leaves_the_phase_and_is_not_retried(monitor, display):
    monitor.tasks = Mock(**{"get_stage_count.side_effect": RuntimeError})

    with run_monitor(monitor):
        monitor.refresh()
        monitor.refresh()
        assert display.line == "[   0.0 s] Running"

    assert monitor.tasks.get_stage_count.call_count == 1


def test_concurrent_calls_are_displayed_one_at_a_time(monitor, display):
    other_display = RecordingDisplay()
    other_monitor = ProgressMonitor(other_display, FakeTasks())

    with run_monitor(other_monitor):
        with run_monitor(monitor):
            monitor.refresh()
            other_monitor.refresh()
            assert (bool(display.line), bool(other_display.line)) == (True, False)
        other_monitor.refresh()
        assert (bool(display.line), bool(other_display.line)) == (False, True)


def test_line_is_cleared_before_a_phase_is_printed(monitor, display):
    lines_during_logging = []
    handler = logging.Handler()
    handler.emit = lambda record: lines_during_logging.append(display.line)

    with run_monitor(monitor), attach_phase_handler(handler):
        monitor.refresh()
        log_phase("Editing")

    assert lines_during_logging == [None]
