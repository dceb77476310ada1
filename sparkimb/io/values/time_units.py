"""Times of day and months as counts of their smallest unit, since Spark 3.5 has no such types."""

from pyspark.sql import Column
from pyspark.sql import functions as F

#: The cells of each unit: 2024-08, 10:03 and 10:03:00.5.
UNIT_PATTERNS = {
    "month": r"[12]\d{3}-(0[1-9]|1[0-2])",
    "minute": r"\d\d?:[0-5]\d",
    "second": r"\d\d?:[0-5]\d:[0-5]\d(\.\d{1,9})?",
}


def parse_unit_count(text: Column, unit: str) -> Column:
    fields = F.split(text, "[-:]")
    first, second = fields[0].cast("int"), fields[1].cast("int")
    if unit == "month":
        return first * 12 + second - 1
    minutes = first * 60 + second
    return minutes if unit == "minute" else minutes * 60 + fields[2].cast("decimal(11,9)")


def format_unit_count(count: Column, unit: str) -> Column:
    """The inverse of `parse_unit_count`."""
    integer_part = F.floor(count).cast("bigint")
    if unit == "month":
        text = F.format_string("%04d-%02d", F.floor(integer_part / 12), integer_part % 12 + 1)
    elif unit == "minute":
        text = F.format_string("%02d:%02d", F.floor(integer_part / 60), integer_part % 60)
    else:
        fields = F.floor(integer_part / 3600), F.floor(integer_part / 60) % 60, integer_part % 60
        # The added 1 keeps a small decimal from being written with an exponent.
        fraction = F.regexp_extract((count + 1).cast("string"), r"\.\d+", 0)
        text = F.format_string("%02d:%02d:%02d%s", *fields, fraction)
    return F.when(count.isNotNull(), text)
