"""Random undersampling."""

import numpy as np

from sparkimb.data.stratified_assignment import assign_splits
from sparkimb.progress import log_phase
from sparkimb.sampling.base import BaseUnderSampler
from sparkimb.sampling.context import ResampleContext, SampledRows


class RandomUnderSampler(BaseUnderSampler):
    """Undersample uniformly without replacement, to an exact row count per class.

    Features are not read.

    {parameters}

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0), (2, 0), (3, 0), (4, 1)], "id int, label int")
    >>> RandomUnderSampler().resample(df).report.after
    {0: 1, 1: 1}
    """

    method = "random_under_sampler"
    aliases = ("random_under", "rus")
    reads_features = False

    def _undersample(self, context: ResampleContext, n_to_remove: np.ndarray) -> SampledRows:
        targets = np.flatnonzero(n_to_remove).tolist()
        if not targets:
            return SampledRows(context.table.frame)
        log_phase("Choosing rows")
        kept_counts = context.classes.counts - n_to_remove
        split_sizes = {target: [kept_counts[target], n_to_remove[target]] for target in targets}
        assigned = assign_splits(context.table, split_sizes)
        return SampledRows(assigned.filter("split_index = 0"), -n_to_remove)
