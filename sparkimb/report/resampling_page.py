"""The HTML report of one resampling run."""

from collections.abc import Iterable
from functools import partial

from sparkimb.report.page import Page
from sparkimb.report.resampling_plots import draw_row_diff, plot_class_counts
from sparkimb.report.row_diff import RowDiff
from sparkimb.sampling.result import ResampleReport


def build_resampling_page(
    report: ResampleReport, description: str, row_diff: RowDiff | None, notes: Iterable[str] = ()
) -> Page:
    page = Page(report.summary_line)
    page.add_text(description)
    page.add_notes([*report.message_lines, *notes])
    page.add_heading("Class counts")
    header, *rows = report.count_rows
    page.add_table(header, rows)
    height = 1.5 + 0.45 * min(len(report.before), 16)
    page.add_figure(
        "Class counts before and after", partial(plot_class_counts, report), (8, height)
    )
    if row_diff:
        page.add_heading("Row distribution")
        page.add_text(
            " ".join(["Rings mark new rows and crosses mark removed rows.", *row_diff.notes])
        )
        size = (5.3, 4.8 + 0.11 * len(row_diff.groups))
        page.add_figure("The rows before", partial(draw_row_diff, row_diff, "before"), size)
        page.add_figure("The rows after", partial(draw_row_diff, row_diff, "after"), size)
    return page
