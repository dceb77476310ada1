"""A job's CSV or JSON input: read first, then parsed in only the columns that are computed on."""

from collections.abc import Iterable

from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.errors import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.csv.raw_rows import RawRows
from sparkimb.io.csv.reading import read_csv
from sparkimb.io.file_set import FileSet
from sparkimb.io.json_lines import read_json
from sparkimb.io.locations import Location
from sparkimb.io.values.column_types import ColumnRole
from sparkimb.io.values.date_patterns import check_date_pattern
from sparkimb.io.values.params import ValueParams
from sparkimb.io.values.parser import ValueParser


class TextInput:
    def __init__(self, params: CsvParams) -> None:
        self._params = params
        #: The job's label column, which identifies a CSV's header.
        self.label_col: str | None = None
        #: JSON's rules, until `read` finds a CSV and its separator.
        self.parser = ValueParser(params, allow_decimal_comma=False, blank_is_null=False)

    def check_params(self, source: Location) -> None:
        """Reject Params that conflict, or that do not apply to the format of `source`."""
        params = self._params
        if date_format := params.get_value(params.date_format):
            check_date_pattern(date_format)
        decimal = params.get_value(params.decimal)
        if decimal and decimal == params.get_value(params.thousands):
            raise SparkimbError(f"--decimal and --thousands cannot both be {decimal!r}.")
        # A directory's format is known only when its files are listed.
        if source.is_csv or source.has_default_format:
            return
        for name in filter(params.isSet, CsvParams.get_typed_params()):
            is_shared = name in ValueParams.get_typed_params()
            if not (is_shared and source.is_text):
                raise SparkimbError(
                    f"--{name.replace('_', '-')} is for CSV{' and JSON' * is_shared}, and {source} "
                    "is not read as CSV. Remove it, or give --input-format csv."
                )

    def read(self, files: FileSet, source: Location) -> DataFrame:
        """Read every CSV cell as text, or every JSON value with its own type."""
        if not source.is_csv:
            return read_json(files, self.parser)
        rows = RawRows(files, self._params, self.label_col)
        self.parser = ValueParser(
            self._params, allow_decimal_comma=rows.dialect.sep != ",", blank_is_null=True
        )
        return read_csv(rows, self._params.get_value(self._params.totals))

    def parse(
        self,
        df: DataFrame,
        *,
        features: Iterable[str] = (),
        categorical_cols: Iterable[str] = (),
        scores: Iterable[str] = (),
        labels: Iterable[str] = (),
        labels_as_numbers: bool = False,
    ) -> DataFrame:
        """Parse `scores` and the `features` not in `categorical_cols`, and validate `labels`."""
        columns = ColumnResolver(df)
        categorical = [field for name in categorical_cols for field in columns.find_all(name)]
        roles: dict[str, ColumnRole] = {
            name: "feature"
            for name in features
            if not any(field in categorical for field in columns.find_all(name))
        }
        roles |= dict.fromkeys(scores, "score")
        return self.parser.parse(df, roles, labels, labels_as_numbers=labels_as_numbers)
