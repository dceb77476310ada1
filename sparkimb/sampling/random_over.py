"""Random oversampling."""

import math
from collections.abc import Sequence

import numpy as np
from pyspark.sql import functions as F

from sparkimb.data.label_matching import index_by_class
from sparkimb.data.labels import Label
from sparkimb.data.points import TablePointSet
from sparkimb.data.synthetic_rows import build_synthetic_dataframe
from sparkimb.data.write_back import repeat_rows
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.allocation import allocate_uniformly
from sparkimb.sampling.base import BaseOverSampler
from sparkimb.sampling.context import ResampleContext, SampledRows
from sparkimb.sampling.smoothing import SmoothedBootstrap, compute_bandwidths


def _list_factors(shrinkage: float | dict[Label, float] | None) -> list[float]:
    return list(shrinkage.values()) if isinstance(shrinkage, dict) else [shrinkage or 0]


class RandomOverSampler(BaseOverSampler):
    """Oversample by duplicating rows. Features are read only if `shrinkage` is set.

    All rows of a class are duplicated equally often, and a uniform sample of them once more.

    {parameters}

    References
    ----------
    For `shrinkage`: Menardi and Torelli (2014). Training and assessing classification rules with
    imbalanced data.

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0), (2, 0), (3, 0), (4, 1)], "id int, label int")
    >>> sorted(row.id for row in RandomOverSampler().transform(df).collect())
    [1, 2, 3, 4, 4, 4]
    """

    method = "random_over_sampler"
    aliases = ("random_over", "ros")
    reads_features = False

    shrinkage: TypedParam[float | dict[Label, float] | None] = TypedParam(
        default=None,
        doc="Adds Gaussian noise to the numeric features of each duplicate: a multiple of "
        "Silverman's bandwidth, or {label: factor}.",
        constraint=(
            "finite and at least 0",
            lambda value: all(0 <= factor < math.inf for factor in _list_factors(value)),
        ),
    )

    def needs_features(self) -> bool:
        return any(_list_factors(self.get_value(self.shrinkage)))

    def _oversample(self, context: ResampleContext, n_to_generate: np.ndarray) -> SampledRows:
        table = context.table
        targets = np.flatnonzero(n_to_generate).tolist()
        if not targets:
            return SampledRows(table.frame)
        factors = self._resolve_factors(context, targets) if self.needs_features() else None
        points = TablePointSet(table, None, targets)
        rows = points.get_rows(targets)
        log_phase("Choosing rows")
        base_samples = allocate_uniformly(rows, table.complete_counts, n_to_generate).filter(
            lambda batch: batch["repeat_count"] > 0
        )
        if factors is None:
            synthetic_rows = repeat_rows(table, base_samples.materialize(), targets)
            id_field = context.id_field
            provenance = {
                "source_id": F.col(id_field.name) if id_field else F.lit(None).cast("long")
            }
        else:
            noise_scales = factors[:, None] * compute_bandwidths(table, rows)
            noise_scales[:, points.find_categorical_columns().dense] = 0
            generate = SmoothedBootstrap(
                table.feature_layout, targets, noise_scales, context.provenance_id_alias
            )
            synthetic_rows, provenance = build_synthetic_dataframe(
                table,
                base_samples,
                generate,
                classes=targets,
                row_count=int(n_to_generate.sum()),
                id_field=context.id_field,
            )
            provenance["u"] = F.lit(None).cast("double")
        return SampledRows(None, n_to_generate, synthetic=synthetic_rows, provenance=provenance)

    def _resolve_factors(self, context: ResampleContext, targets: Sequence[int]) -> np.ndarray:
        """Validate `shrinkage` against the features, and return the factor of each target."""
        table, shrinkage = context.table, self.get_value(self.shrinkage)
        for array in table.feature_layout.arrays:
            if array.is_sparse:
                raise SparkimbError(
                    f"shrinkage would densify the sparse vectors in {array.column_name!r}. "
                    "Remove that column from feature_cols to copy it unchanged."
                )
        if not table.feature_layout.n_dense_features:
            raise SparkimbError(
                f"shrinkage={shrinkage!r} requires a numeric feature, but feature_cols has none. "
                "Set shrinkage=None."
            )
        if not isinstance(shrinkage, dict):
            return np.full(len(targets), shrinkage)
        factors = index_by_class(shrinkage, table.labels, "shrinkage")
        if missing_classes := [target for target in targets if target not in factors]:
            raise SparkimbError(
                "shrinkage has no factor for "
                f"{context.classes.format_classes(missing_classes)}. Specify one for each "
                "oversampled class; 0 gives exact duplicates."
            )
        return np.array([factors[target] for target in targets])
