"""One-sided selection."""

from typing import Literal

from sparkimb.data.points import PointSet, anti_join
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.cleaning import CleaningContext, RowSelection
from sparkimb.sampling.condensed import CondensedNearestNeighbour
from sparkimb.sampling.tomek import find_tomek_links


class OneSidedSelection(CondensedNearestNeighbour):
    """Remove borderline rows with Tomek links, and rows far from the border by condensing.

    ``order="condense_first", variant="one_pass"`` is the rule of the paper and of imbalanced-learn.

    {parameters}

    References
    ----------
    Kubat and Matwin (1997). Addressing the curse of imbalanced training sets: one-sided selection.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 89)] + [(x, 1) for x in (90, 92, 94)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> OneSidedSelection(feature_cols=["x"]).resample(df).report.after
    {0: 1, 1: 3}
    """

    method = "one_sided_selection"
    aliases = ("oss",)

    order: TypedParam[Literal["tomek_first", "condense_first"]] = TypedParam(
        default="tomek_first", doc="The order of the Tomek link step and the condensing step."
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        if self.get_value(self.order) == "tomek_first":
            links = find_tomek_links(cleaning, points)
            return super()._clean(cleaning, cleaning.apply_selection(links, points))
        condensed = super()._clean(cleaning, points)
        links = find_tomek_links(cleaning, cleaning.apply_selection(condensed, points))
        return RowSelection(anti_join(condensed.rows, links.rows), keep=True)
