"""The values that pass between the runner and a job."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from sparkimb.io.input_data import InputData
from sparkimb.io.output import Output
from sparkimb.params.typed import TypedParams

if TYPE_CHECKING:  # It imports Matplotlib, which is slow.
    from sparkimb.report.page import Page

C = TypeVar("C", bound=TypedParams)


@dataclass(frozen=True)
class JobContext(Generic[C]):
    """The state of one run, from the time that its input is open and its locations are checked."""

    #: The library object that does the job's work.
    component: C
    input_data: InputData
    output: Output | None
    #: Unwound after the report is written and before the Spark session stops.
    cleanup: ExitStack


@dataclass(frozen=True)
class JobResult:
    """What a job computed. The runner calls at most one of the two report builders."""

    #: The text to print.
    summary: str
    build_json: Callable[[], Mapping[str, object]]
    build_page: Callable[[], "Page"]
    #: The return value of `Output.write`, if the job wrote a table.
    write_details: Mapping[str, object] = field(default_factory=dict)
    #: Raised after the report is written and the summary is printed.
    failure: Exception | None = None
