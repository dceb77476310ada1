"""`--date-format`: validating a pattern, and parsing with it."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkimb.errors import SparkimbError

_LITERAL = "('[^']*')"
_STRFTIME_CODES = {
    **{"%Y": "yyyy", "%y": "yy", "%m": "MM", "%d": "dd", "%b": "MMM", "%B": "MMMM"},
    **{"%H": "HH", "%I": "hh", "%M": "mm", "%S": "ss", "%f": "SSSSSS", "%p": "a", "%z": "XX"},
}
#: POSIX reads two-digit years as 1969 to 2068. Spark reads them as 2000 to 2099.
_LAST_TWO_DIGIT_YEAR = 2068


def check_date_pattern(pattern: str) -> None:
    """Reject the conventions of spreadsheets and strftime, which Spark would misread."""
    letters = _get_letters(pattern)

    def correct_segment(segment: str) -> str:
        segment = re.sub("%.", lambda code: _STRFTIME_CODES.get(code[0], code[0]), segment)
        segment = segment.replace("Y", "y")
        segment = re.sub("(?<=:)S{1,2}", lambda match: match[0].lower(), segment)
        segment = re.sub("(?<=[Hh]:)M+", lambda match: match[0].lower(), segment)
        if "M" not in segment and set("dDy") & set(
            segment
        ):  # An m that is not next to a time field.
            segment = re.sub(r"(?<![Hhkm:])(?<![Hh]\.)m+(?![m:s])", lambda m: m[0].upper(), segment)
        if "M" in segment:
            segment = segment.replace("D", "d")
        return segment if set("ap") & set(letters) else segment.replace("h", "H")

    segments = re.split(_LITERAL, pattern)
    corrected = "".join(
        segment if segment.startswith("'") else correct_segment(segment) for segment in segments
    )
    if corrected != pattern:
        raise SparkimbError(
            f"--date-format {pattern!r} would misread dates. Give {corrected!r}: in Spark's "
            "patterns, y is the year, M the month, d the day, H the hour (h with a for AM or PM), "
            "m the minute and s the second."
        )


def get_pattern_type(pattern: str) -> str:
    """Return the SQL type that contains every field of `pattern`."""
    letters = set(_get_letters(pattern))
    if letters & set("VzOXxZ"):
        return "timestamp"
    return "timestamp_ntz" if letters & set("HhKkms") else "date"


def has_year(pattern: str) -> bool:
    return "y" in _get_letters(pattern)


def parse_with_pattern(text: Column, pattern: str) -> Column:
    """Parse `text` to `get_pattern_type(pattern)`, or to null where it does not match."""
    value, sql_type = F.try_to_timestamp(text, F.lit(pattern)), get_pattern_type(pattern)
    if sql_type == "timestamp_ntz":  # A local time has no gap when daylight saving time starts.
        value = F.when(value.isNotNull(), F.to_timestamp_ntz(text, F.lit(pattern)))
    if _get_letters(pattern).count("y") == 2:
        previous_century = value - F.expr("INTERVAL 100 YEARS")
        value = F.when(F.year(value) > _LAST_TWO_DIGIT_YEAR, previous_century).otherwise(value)
    return value.cast(sql_type)


def _get_letters(pattern: str) -> str:
    return re.sub(_LITERAL, "", pattern)
