import pytest

from sparkimb import SparkimbError
from sparkimb.io.values.date_patterns import check_date_pattern


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("dd/mm/yyyy", "dd/MM/yyyy"),
        ("m/d/yy h:mm", "M/d/yy H:mm"),
        ("yyyymmdd", "yyyyMMdd"),
        ("DD-MMM-YYYY", "dd-MMM-yyyy"),
        ("YYYY-MM-DD'T'HH:MM:SS", "yyyy-MM-dd'T'HH:mm:ss"),
        ("dd.mm.yyyy HH.mm", "dd.MM.yyyy HH.mm"),
        ("%d/%m/%Y %I:%M %p", "dd/MM/yyyy hh:mm a"),
        ("mm/yyyy", "MM/yyyy"),
    ],
)
def test_misleading_date_pattern_is_rejected_with_its_correction(pattern, expected):
    with pytest.raises(SparkimbError) as error:
        check_date_pattern(pattern)

    assert f"--date-format {pattern!r} would misread dates. Give {expected!r}" in str(error.value)
    check_date_pattern(expected)
