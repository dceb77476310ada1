import pytest

from sparkimb.progress.status import (
    RemainingTimeEstimator,
    Status,
    WorkCount,
    format_duration,
    format_work,
)


def estimate_each(*samples):
    """Each sample is (time, key, completed, running), of 100 units."""
    estimator = RemainingTimeEstimator()
    return [
        estimator.estimate_seconds(WorkCount(key, completed, 100, "tasks", running), now)
        for now, key, completed, running in samples
    ]


def test_estimate_counts_down_between_completions_and_expires():
    # 20 units in 10 s leave 70 units for 35 s.
    samples = [(5, "a", 10, 0), (15, "a", 30, 0), (20, "a", 30, 0), (51, "a", 30, 0)]

    assert estimate_each(*samples) == [None, 35, 30, None]


def test_estimate_restarts_with_a_new_key():
    samples = [(0, "a", 0, 0), (1, "a", 50, 0), (2, "b", 50, 0), (12, "b", 75, 0)]

    assert estimate_each(*samples) == [None, 1, None, 10]


def test_estimate_waits_for_the_first_group_of_parallel_tasks():
    samples = [(0, "a", 0, 20), (9, "a", 1, 20), (10, "a", 20, 20)]

    assert estimate_each(*samples) == [None, None, 40]


@pytest.mark.parametrize(
    ("count", "remaining_seconds", "expected"),
    [
        (WorkCount(0, 1_999, 2_000, "rows"), 0.2, "99% of 2,000 rows, about 1 s left"),
        (WorkCount(0, 7, 5, "rows"), None, "100% of 5 rows"),
        (WorkCount(0, 0, 1, "tasks", is_spark_stage=True), None, "stage at 0% of 1 task"),
    ],
)
def test_work_names_what_is_counted(count, remaining_seconds, expected):
    assert format_work(count, remaining_seconds) == expected


def test_durations_use_seconds_minutes_or_hours():
    assert list(map(format_duration, [99, 100, 5_400, 9_000])) == [
        "99 s",
        "2 min",
        "90 min",
        "2.5 h",
    ]


def test_phase_is_truncated_before_the_counts():
    status = Status(3, "Writing /a/long/path", "5% of 20 rows")

    assert status.format_line(36) == "[   3.0 s] Writing...: 5% of 20 rows"
    assert len(status.format_line(12)) == 12


def test_control_characters_of_a_phase_are_replaced():
    assert Status(3, "a\nb\x1b[2J").format_line() == "[   3.0 s] a b [2J"
