"""The result of reading an input."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from sparkimb.io.locations import Location
from sparkimb.params.typed import TypedParams


@dataclass(frozen=True)
class InputData:
    #: The location with the format that was detected.
    location: Location
    df: DataFrame
    #: JSON values that identify what was read, such as a table's version.
    snapshot: Mapping[str, object] = field(default_factory=dict)
    #: Whether every read of `df` gives the same rows.
    is_snapshot: bool = False

    @property
    def is_deterministic(self) -> bool:
        """Whether that is true after `location.where` too, which may call rand() or the clock."""
        return self.is_snapshot and not self.location.where

    def set_stable_input(self, component: TypedParams) -> None:
        """Set the `stable_input` of a component that reads these rows, unless the user set it."""
        if not component.isSet("stable_input"):
            component.setParams(stable_input=self.is_deterministic)
