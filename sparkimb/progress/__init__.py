"""Progress of a long call: its phase, the completed fraction and the remaining time.

* `tracking`: the hooks that library code calls.
* `monitor`: the polling thread of one call.
* `status`: the remaining-time estimate and the text of the status line.
* `displays`: terminal, notebook and log output.

`distributed.job_progress` starts a monitor and supplies the task counts of Spark.
"""

from sparkimb.progress.tracking import (
    LOGGER,
    log_phase,
    pause_progress,
    suppress_phase_logs,
    track_work,
)

__all__ = ["LOGGER", "log_phase", "pause_progress", "suppress_phase_logs", "track_work"]
