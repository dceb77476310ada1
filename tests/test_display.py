"""The exact text and HTML of tables and summaries."""

import pandas as pd

from sparkimb.display import Displayable, format_html_table, format_text_table

TABLE = pd.DataFrame({"score": ["0.5"]}, ["f1"])


class Summary(Displayable):
    def _build_sections(self):
        return [["a < b", "second line"], TABLE, []]


def test_text_table_aligns_labels_left_and_values_right():
    rows = [("label", "rows", "n"), ("0", "1,000,000", "12")]

    assert format_text_table(rows) == "label       rows   n\n0      1,000,000  12"


def test_html_table_escapes_cells_and_separates_rows_with_line_break():
    expected = "<table>\n<tr><th>&lt;a&gt;</th></tr>\n<tr><td>&amp;</td></tr>\n</table>"

    assert format_html_table(["<a>"], [["&"]], line_break="\n") == expected
    assert format_html_table(["<a>"], [["&"]]) == expected.replace("\n", "")


def test_summary_text_omits_an_empty_section():
    assert repr(Summary()) == f"a < b\nsecond line\n\n{TABLE.to_string()}"


def test_summary_html_has_an_escaped_paragraph_for_each_line():
    assert f"<p>a &lt; b</p><p>second line</p>{TABLE.to_html(border=0)}" in Summary()._repr_html_()
