"""One seed gives the same rows as in every earlier release."""

import json
from pathlib import Path

import pytest

from sparkimb.sampling.registry import get_sampler_classes
from tests.compatibility.digests import CASES, compute_digest

pytestmark = [pytest.mark.portable, pytest.mark.filterwarnings("ignore::sparkimb.SparkimbWarning")]

RECORDED_DIGESTS = [
    pytest.param(name, digest, id=f"{path.parent.name}-{name}")
    for path in sorted(Path(__file__).parent.glob("version_*/digests.json"))
    for name, digest in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize(("name", "expected"), RECORDED_DIGESTS)
def test_rows_match_the_recorded_digest(spark, name, expected):
    assert compute_digest(CASES[name](spark)) == expected


def test_every_case_and_every_sampler_has_a_digest():
    recorded_names = {case.values[0] for case in RECORDED_DIGESTS}

    assert recorded_names == set(CASES), "run python -m tests.compatibility.write_fixtures"
    assert {
        f"{sampler.__name__}-flat" for sampler in get_sampler_classes().values()
    } <= recorded_names
