"""The size limits of one call, which all derive from `max_broadcast_bytes`."""

from dataclasses import dataclass
from typing import Any

from pyspark import cloudpickle

#: The lower bound of the limit on a closure or collected result, for any `max_broadcast_bytes`.
MIN_MESSAGE_BYTES = 1 << 19
#: The pickled size of the wrappers around a batch function.
_CLOSURE_OVERHEAD_BYTES = 16 << 10


def _subtract_headroom(limit: int) -> int:
    """Reserve part of `limit` for the code and small arrays that are sent with the rows."""
    return limit - min(limit // 8, 1 << 20)


@dataclass(frozen=True)
class SizeLimits:
    #: The maximum bytes to collect, or to send to every task.
    max_broadcast_bytes: int

    @property
    def max_driver_bytes(self) -> int:
        """The maximum size of a dataset that is held on the driver."""
        return _subtract_headroom(self.max_broadcast_bytes)

    @property
    def max_message_bytes(self) -> int:
        """The maximum bytes of rows in one closure or one collected result."""
        return _subtract_headroom(max(self.max_broadcast_bytes, MIN_MESSAGE_BYTES))

    def fits_in_closure(self, *captured: object) -> bool:
        """Return whether a closure over all of `captured` is within the size limit."""
        buffers: list[Any] = []  # Out-of-band buffers are measured without a copy.
        pickled = cloudpickle.dumps(captured, protocol=5, buffer_callback=buffers.append)
        nbytes = len(pickled) + sum(memoryview(buffer).nbytes for buffer in buffers)
        return nbytes + _CLOSURE_OVERHEAD_BYTES <= max(self.max_broadcast_bytes, MIN_MESSAGE_BYTES)
