"""JSON Lines and JSON arrays."""

import datetime as dt
import json
from decimal import Decimal

import pytest

from sparkimb import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.text_input import TextInput

#: Errors after these lines lie beyond the sample that the driver reads.
VALID_LINES = '{"label": 0, "x": 1}\n' * 150


@pytest.fixture
def read_json(write_files, read_path):
    def read(content, *, features=(), labels=(), **settings):
        write_files({"in.json": content})
        text = TextInput(CsvParams(**settings))
        df = text.parse(read_path("in.json", text=text).df, features=features, labels=labels)
        return [row.asDict(recursive=True) for row in df.collect()]

    return read


def format_lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.portable
@pytest.mark.parametrize("indent", [2, None])
def test_array_of_records_is_read_in_key_order(read_json, indent):
    records = [{"z": 1, "a": {"b": [1.5]}}, {"z": 2, "a": None}]

    rows = read_json("\ufeff" + json.dumps(records, indent=indent))

    assert rows == records
    assert list(rows[0]) == ["z", "a"]


@pytest.mark.portable
@pytest.mark.parametrize("template", ["{}\n{}", "[\n{},\n{}\n]"])
def test_numbers_keep_every_digit(read_json, template):
    amount = "12345678901234567.89"
    first = (
        f'{{"é": {amount}, "s": "a \\" 1.5", "d": 0.30000000000000004, '
        f'"n": [{{"a.b": [0.5, 9007199254740993]}}]}}'
    )

    rows = read_json(template.format(first, '{"é": 1, "n": [null]}'))

    nested = [{"a.b": [Decimal("0.5"), Decimal(2**53 + 1)]}]
    assert rows[0] == {"é": Decimal(amount), "s": 'a " 1.5', "d": 0.1 + 0.2, "n": nested}
    assert rows[1] == {"é": 1, "s": None, "d": None, "n": [None]}


def test_quoted_features_are_parsed_and_other_values_are_unchanged(read_json):
    record = {"amount": "994.83", "day": "2024-02-29", "city": " ", "n": 1, "code": "007"}

    rows = read_json(format_lines(record), features=["amount", "day", "city", "n"])

    assert rows == [record | {"amount": 994.83, "day": dt.date(2024, 2, 29)}]


def test_label_variants_require_label_spelling(read_json):
    lines = format_lines({"y": "ok"}, {"y": "ok"}, {"y": "OK"}, {"y": "fraud"})

    with pytest.raises(SparkimbError, match=r"'OK' and 'ok'.*--label-spelling"):
        read_json(lines, labels=["y"])
    rows = read_json(lines, labels=["y"], label_spelling="merge")
    assert [row["y"] for row in rows] == ["ok", "ok", "ok", "fraud"]


def test_quoted_values_among_numbers_become_numbers(read_json):
    lines = format_lines({"x": 1.5}, {"x": "3"}, {"x": "N/A"})

    assert read_json(lines, null_value=["N/A"]) == [{"x": 1.5}, {"x": 3.0}, {"x": None}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_LINES + '{"label": 1}{"label": 0}', "not one JSON record"),
        (VALID_LINES + '{"label": 1} and more', "not one JSON record"),
        (VALID_LINES + '{"label": ', "in.json has a line that is not one JSON record: '{\"label"),
        (VALID_LINES + "null", "not one JSON record"),
        ('"Sales"\n' + VALID_LINES, "not one JSON record: '\"Sales"),
        ('{\n"x": 1\n}\n{\n"x": 2\n}', "not one JSON record or one array"),
        (VALID_LINES + '{"x": "N/A"}', "'N/A', among 150 numbers.*--null-value"),
        (VALID_LINES + '{"x": "007"}', "'007', which may be a code"),
        ('{"x": 1e300}\n{"x": 0.1234567890123456789}', "no number type contains"),
        ('{"x": "1"}\n{"x": 0.1234567890123456789}', "mixes numbers"),
        (VALID_LINES.encode() + b'{"y": "caf\xe9"}', "not utf-8 text: it contains .*caf"),
        ("[]", "is empty"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_malformed_record_is_quoted(read_json, content, message):
    with pytest.raises(SparkimbError, match=message):
        read_json(content)
