"""The result of resampling: the output DataFrame and its report."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from sparkimb.data.labels import Label
from sparkimb.display import format_html_table, format_tags, format_text_table, wrap_notebook_html


@dataclass
class ResampleReport:
    """Class counts before and after resampling, the search used, and any adjustments.

    Attributes
    ----------
    method : str
        The class name of the sampler.
    label_col : str
        The name of the label column.
    before, after : dict
        The row count of each label in the input and in the output.
    search : str or None
        "exact" or "lsh" (approximate); None if no neighbor search ran.
    recall : float or None
        The lowest recall measured in any search; 1.0 for an exact search.
    copied_cols : list of str
        The columns that a synthetic row copies from its base sample.
    adjustments : list of str
        Deviations from the requested parameters. Each is also issued as a `SparkimbWarning`.
    notes : list of str
        Informational messages.

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0), (2, 0), (3, 0), (4, 1)], "id int, label int")
    >>> print(RandomUnderSampler().resample(df).report)
    RandomUnderSampler
    label  before  after
    0           3      1
    1           1      1
    total       4      2
    """

    method: str
    label_col: str
    before: dict[Label, int]
    after: dict[Label, int]
    search: str | None = None
    recall: float | None = None
    copied_cols: list[str] = field(default_factory=list)
    adjustments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to built-in types.

        Returns
        -------
        dict
            The attributes, keyed by name.
        """
        return asdict(self)

    @property
    def summary_line(self) -> str:
        """The method name, the search type and, for an approximate search, its recall."""
        search = f", {self.search} search" if self.search else ""
        recall = f", measured recall {self.recall:.3f}" if self.search == "lsh" else ""
        return self.method + search + recall

    @property
    def count_rows(self) -> list[tuple[str, str, str]]:
        """The counts as text: a header, a row for each class, and the total."""
        rows = [(self.label_col, "before", "after")]
        rows += [
            (str(label), f"{count:,}", f"{self.after[label]:,}")
            for label, count in self.before.items()
        ]
        return [*rows, ("total", f"{sum(self.before.values()):,}", f"{sum(self.after.values()):,}")]

    @property
    def message_lines(self) -> list[str]:
        """The copied columns, adjustments and notes, as sentences."""
        copied = ", ".join(self.copied_cols)
        lines = [f"Copied into synthetic rows: {copied}"] if self.copied_cols else []
        lines += [f"Adjusted: {text}" for text in self.adjustments]
        return lines + [f"Note: {text}" for text in self.notes]

    def __str__(self) -> str:
        return "\n".join(
            [self.summary_line, format_text_table(self.count_rows), *self.message_lines]
        )

    def _repr_html_(self) -> str:
        header, *rows = self.count_rows
        table = format_html_table(header, rows)
        return wrap_notebook_html(
            format_tags("strong", [self.summary_line]), table, format_tags("p", self.message_lines)
        )


@dataclass
class ResampleResult:
    """The resampled rows, their report, and a function that releases their storage.

    Attributes
    ----------
    data : DataFrame
        The resampled rows.
    report : ResampleReport
        The class counts, search type and adjustments.
    release : callable
        Releases the intermediate storage. `data` may be unreadable afterwards.

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0), (2, 0), (3, 0), (4, 1)], "id int, label int")
    >>> result = RandomOverSampler().resample(df)
    >>> result.data.count(), result.report.after
    (6, {0: 3, 1: 3})
    >>> result.release()
    """

    data: DataFrame
    report: ResampleReport
    release: Callable[[], None] = field(repr=False)

    def __str__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
