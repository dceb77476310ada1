"""Test doubles for a terminal, a clock, a display and Spark's task counts."""

import io
import threading
from contextlib import nullcontext

TIMEOUT_SECONDS = 60


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


class FakeTasks:
    count = None
    poll_count = 0

    def include_current_thread(self):
        return nullcontext()

    def get_stage_count(self):
        self.poll_count += 1
        return self.count


class RecordingDisplay:
    def __init__(self):
        self.line = None
        self.shown_event = threading.Event()

    def show(self, status):
        self.line = status.format_line()
        self.shown_event.set()

    def clear(self):
        self.line = None


def list_progress_threads():
    return [thread for thread in threading.enumerate() if thread.name == "sparkimb-progress"]
