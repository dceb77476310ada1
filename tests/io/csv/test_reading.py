"""Reading CSV files: separators, encodings, preambles and malformed rows."""

import gzip

import pytest

from sparkimb import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.locations import Location
from sparkimb.io.reading import read_input
from sparkimb.io.text_input import TextInput

# Errors after these rows lie beyond the first lines, which the driver reads.
VALID_ROWS = "a,b\n" + "1,x\n" * 300


@pytest.fixture
def read_csv(spark, tmp_path):
    def run(content, **settings):
        for name, data in (content if isinstance(content, dict) else {"a.csv": content}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        df = read_input(spark, Location(str(tmp_path), "csv"), TextInput(CsvParams(**settings))).df
        return [tuple(df.columns), *sorted(map(tuple, df.collect()))]

    return run


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_first_lines_in_another_encoding_are_rejected(read_csv, encoding):
    with pytest.raises(SparkimbError, match=r"(not utf-8 text|not a row of names).*--encoding"):
        read_csv(("a,b\n" + "é,1" * (encoding == "cp1252")).encode(encoding))


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ('\ufeff"id"; note \r\n;\r\n0042;"é ""€"", x"\r\n\r\n  \r\n7;\r\n;;;;\r\n', {}),
        ('id,note\r0042,"é ""€"", x"\r7,\r', {}),
        ('id, note,\n0042, "é ""€"", x",\n7, ,\n'.replace(",\n", ", \n"), {}),
        ('id\tnote\r\n0042\t"é ""€"", x"\r\n7\t\r\n'.encode("utf-16"), {"encoding": "UTF-16"}),
        ('id;note\n0042;"é ""€"", x"\r\n7;\r\n'.encode("cp1252"), {"encoding": "windows-1252"}),
        (
            'Sales\r\n\r\n:note\r\n0042:"é ""€"", x"\r\n7:'.encode("utf-16"),
            {"skip_rows": 2, "encoding": "utf-16", "sep": ":", "col_names": {"1": "id"}},
        ),
        ({"a.csv.gz": gzip.compress(b"id,note\n7,"), "b.csv": 'id ,note\n0042,"é ""€"", x"'}, {}),
    ],
    ids=["excel", "old mac", "spaced", "utf-16", "windows", "preamble", "directory"],
)
def test_every_dialect_gives_the_same_rows(read_csv, content, settings):
    assert read_csv(content, **settings) == [("id", "note"), ("0042", 'é "€", x'), ("7", None)]


@pytest.mark.portable
def test_quoted_line_breaks_and_replacement_characters_are_kept(read_csv):
    rows = read_csv('a,b\n1,"x\r\ny,z\n"\r\n2,\ufffd\n')

    assert rows == [("a", "b"), ("1", "x\r\ny,z\n"), ("2", "\ufffd")]


@pytest.mark.parametrize(("totals", "rest"), [("drop", []), ("keep", [("Total", "2")])])
def test_totals_row_is_dropped_or_kept_on_request(read_csv, totals, rest):
    assert read_csv("a,b\n1,2\nTotal,2", totals=totals) == [("a", "b"), ("1", "2"), *rest]


@pytest.mark.portable
def test_columns_of_directories_stay_text(read_csv):
    assert read_csv({"zip=0042/a.csv": "a,b\n1,2"}) == [("a", "b", "zip"), ("1", "2", "0042")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_ROWS + "1,5,y\n", "too many or too few.*'1,5,y'.*--sep"),
        (VALID_ROWS + "2\n", "too many or too few.*'2'"),
        (VALID_ROWS + ",,y\n", "too many or too few.*',,y'"),
        (VALID_ROWS + '2,"open\n3,y\n', "unclosed quote before 'open"),
        (VALID_ROWS + '2,"open\n3,"y"\n', "unclosed or stray quote near .*open"),
        (VALID_ROWS.encode() + b"2,caf\xe9\n", "not utf-8 text: it contains 'caf.'.*--encoding"),
        (VALID_ROWS + "Total,300\n,\n", "ends with 'Total,300'.*--totals drop"),
        (VALID_ROWS + VALID_ROWS, "repeats its header"),
        ({"a.csv": VALID_ROWS, "b.csv": "b,a\nx,1"}, "b.csv begins with 'b,a'.*a.csv, 'a,b'"),
    ],
    ids=["long", "short", "hidden", "open", "reopened", "bytes", "total", "repeat", "headers"],
)
def test_malformed_row_anywhere_is_quoted(read_csv, content, message):
    with pytest.raises(SparkimbError, match=message):
        read_csv(content)
