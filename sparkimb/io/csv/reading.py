"""CSV files as a table of text."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.io.catalog import quote_identifier
from sparkimb.io.csv.checks import TOTAL_CELL, check_rows
from sparkimb.io.csv.raw_rows import RawRows
from sparkimb.io.messages import quote_value
from sparkimb.progress import log_phase


def read_csv(rows: RawRows, totals: str) -> DataFrame:
    """Return every data row as written. `totals` is the value of --totals."""
    dialect = rows.dialect
    if dialect.preamble_rows:
        preamble = quote_value(dialect.sep.join(dialect.preamble_rows[0]))
        log_phase(f"Skipping the rows above the header, which begin with {preamble}")
    log_phase("Checking the CSV rows")
    has_line_breaks = check_rows(rows, reject_totals=totals == "check")
    if unnamed := [str(i) for i, name in enumerate(dialect.names, start=1) if not name]:
        log_phase(f"Leaving out the empty, unnamed column {', '.join(unnamed)}")
    # Without line breaks in cells, Spark can split a large file among tasks.
    df = rows.load(multiline=has_line_breaks or rows.encoding != "utf-8")
    first_cell = F.coalesce(F.btrim(rows.cell_columns[0], F.lit(" \r")), F.lit(""))
    non_data_rows = [*dialect.preamble_rows, dialect.header]
    # The first cell rules out nearly every row, so the other cells need not be joined.
    is_skipped = first_cell.isin([row[0].strip(" ") for row in non_data_rows])
    is_skipped |= first_cell.rlike(r"^\s*$")
    is_skipped &= rows.matches_any(non_data_rows) | rows.is_empty()
    if totals == "drop":
        is_skipped |= first_cell.rlike(TOTAL_CELL)
    named_cells = zip(rows.cell_columns, dialect.names, strict=True)
    return df.where(~is_skipped).select(
        *(F.col(cell).alias(name) for cell, name in named_cells if name),
        *map(quote_identifier, rows.files.partition_columns),
    )
