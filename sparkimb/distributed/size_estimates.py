"""Setting the optimizer's size estimate for the output of `mapInArrow`.

Spark gives the output of `mapInArrow` the estimated size of its input, which may be a few task
indices. No API sets an estimate, so the input gets a branch with a large estimate and no rows.
"""

from pyspark.sql import DataFrame

#: A smaller output is harmless to broadcast, and not worth the branch's task.
_MIN_ESTIMATE_BYTES = 256 << 10
#: Spark counts 8 bytes for an element of a range, and scales that by the row widths after and
#: before a projection: 116 with the binary column, and 16.
_BYTES_PER_ELEMENT = 8 * 116 // 16
#: The branch's task discards an element in about a nanosecond. This many represent 58 GiB.
_MAX_ELEMENTS = 1 << 30


def with_size_estimate(frame: DataFrame, nbytes: int) -> DataFrame:
    """Return `frame`, plus a null column, with an estimated size of at least `nbytes`."""
    if nbytes < _MIN_ESTIMATE_BYTES:
        return frame
    elements = frame.sparkSession.range(0, min(nbytes // _BYTES_PER_ELEMENT, _MAX_ELEMENTS), 1, 1)
    # The optimizer cannot prove that this condition is always false.
    empty = elements.filter("id & 1 = 2").selectExpr("CAST(NULL AS binary) AS size_padding")
    # Without the projection, a range is a typed Dataset that cannot gain a column.
    return frame.select("*").unionByName(empty, allowMissingColumns=True)
