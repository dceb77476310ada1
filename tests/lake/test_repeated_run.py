import json
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import write_deltalake


def test_report_repeats_its_run_after_the_table_has_changed(resample, sparkimb):
    rows = pq.read_table("in.parquet")
    write_deltalake("events", rows)
    first = resample("--report", "first.json", input="events", output="first")
    assert first.status == 0, first.err
    write_deltalake("events", rows, mode="append")

    second = sparkimb(
        "resample", "--config", "first.json", "--output", "second", "--report", "second.json"
    )

    assert second.status == 0, second.err
    assert pq.read_table("second").sort_by("x") == pq.read_table("first").sort_by("x")
    report = json.loads(Path("second.json").read_text())
    assert report["before"] == {"0": 9, "1": 3}
    assert report["run"]["input"]["snapshot"] == {"format": "delta", "version": 0}
