import pytest
from pyspark.sql import types as T

from sparkimb.io.writers.schema_check import can_widen


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (T.IntegerType(), T.LongType(), True),
        (T.LongType(), T.IntegerType(), False),
        (T.IntegerType(), T.DoubleType(), True),
        (T.LongType(), T.DoubleType(), False),
        (T.IntegerType(), T.FloatType(), False),
        (T.DoubleType(), T.FloatType(), False),
        (T.DecimalType(10, 2), T.DecimalType(12, 4), True),
        (T.DecimalType(10, 2), T.DecimalType(12, 1), False),
        (T.DecimalType(10, 0), T.IntegerType(), False),
        (T.ArrayType(T.FloatType()), T.ArrayType(T.DoubleType()), True),
        (T.StringType(), T.LongType(), False),
    ],
)
def test_only_lossless_widening_fits(source, target, expected):
    assert can_widen(source, target) is expected
