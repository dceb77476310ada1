"""Base classes for cleaning samplers: a rule, not a target count, decides which rows to remove."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkimb.data.points import PointSet, anti_join, count_by_class, filter_classes
from sparkimb.data.write_back import select_rows
from sparkimb.distributed.dataset import MaterializedDataset
from sparkimb.neighbors.search import KnnSearch
from sparkimb.sampling.base import SingleStepSampler
from sparkimb.sampling.context import ResampleContext, SampledRows
from sparkimb.sampling.strategy import SamplingType


@dataclass
class RowSelection:
    """The result of a cleaning rule."""

    #: Distinct rows of the targeted classes.
    rows: MaterializedDataset
    #: If True, `rows` are the only targeted rows to keep. If False, they are the rows to remove.
    keep: bool


@dataclass
class CleaningContext:
    """The inputs of a cleaning rule."""

    context: ResampleContext
    search: KnnSearch
    #: The indices of the classes from which rows may be removed.
    targets: Sequence[int]

    def exclude_emptied_classes(
        self, rows_to_remove: MaterializedDataset, points: PointSet
    ) -> MaterializedDataset:
        """Return `rows_to_remove` without the classes that it would remove entirely."""
        counts = count_by_class(rows_to_remove, len(points.counts))
        emptied_classes = np.flatnonzero((counts > 0) & (counts == points.counts)).tolist()
        if not emptied_classes:
            return rows_to_remove
        class_names = self.context.classes.format_classes(emptied_classes)
        self.context.add_adjustment(
            f"Cleaning would remove every row of {class_names} that remains, "
            f"so those {counts[emptied_classes].sum():,} rows are kept."
        )
        other_targets = [index for index in self.targets if index not in emptied_classes]
        return filter_classes(rows_to_remove, other_targets).materialize()

    def apply_selection(self, selection: RowSelection, points: PointSet) -> PointSet:
        """Return the points that remain after `selection`, as the input of the next rule."""
        classes = range(len(points.counts))
        if selection.keep:
            untargeted_rows = points.get_rows(
                [index for index in classes if index not in self.targets]
            )
            return PointSet.from_dataset(untargeted_rows.union(selection.rows), len(classes))
        return PointSet.from_dataset(
            anti_join(points.get_rows(classes), selection.rows), len(classes)
        )


class CleaningSampler(SingleStepSampler):
    """Base class of the undersamplers that implement a cleaning rule in `_clean`."""

    sampling_type = SamplingType.CLEANING

    @abstractmethod
    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection: ...

    def _resample(self, context: ResampleContext) -> SampledRows:
        table = context.table
        targets = context.classes.get_classes_to_clean(self.get_value(self.sampling_strategy))
        points, search = self._create_points_and_search(context)
        if not targets:
            context.add_note("sampling_strategy targets no class.")
            return SampledRows(table.frame, search=search)
        selection = self._clean(CleaningContext(context, search, targets), points)
        counts = count_by_class(selection.rows, len(context.classes))
        removed_counts = table.complete_counts - counts if selection.keep else counts
        count_changes = -removed_counts * np.isin(range(len(counts)), targets)
        reduced_classes = targets if selection.keep else None
        retained_rows = select_rows(table, selection.rows, reduced_classes=reduced_classes)
        return SampledRows(retained_rows, count_changes, search)
