"""A lower bound on distances between high-dimensional rows, from their principal components.

Formula
-------
Let B, of shape (d, p), have orthonormal columns. A scaled, centered row v maps to::

    f(v) = [v @ B, res(v) / 2]    where res(v) = sqrt(|v|^2 - |v @ B|^2)

so an (n, d) matrix becomes (n, p + 1). By the triangle inequality, |res(v) - res(w)| is at most
res(v - w), and so |f(v) - f(w)| <= |v - w|. Running the `row_block` kernel on f therefore omits no
pair within the radius, whatever B is.

Error bound
-----------
In float64, res(v)^2 has an error of at most e|v|^2, where e is of order d sqrt(p) 2^-53. After
cancellation, res(v) can be wrong by sqrt(e)|v|. Halving it absorbs that: for a true difference a
and an error b, (a + b)^2 / 4 <= a^2 + b^2 / 3. The computed |f(v) - f(w)|^2 thus exceeds |v - w|^2
by at most a small multiple of e(|v|^2 + |w|^2).

The residual also ensures |f(v)|^2 >= |v|^2 / 4. The unused part of the kernel's margin, 4 * 2^-24
(|f(v)|^2 + |f(w)|^2), is then at least 2^-24 (|v|^2 + |w|^2). With p <= 128, that covers the excess
for d up to at least a million.
"""

from dataclasses import dataclass, field

import numpy as np

from sparkimb.numerics.distance import ScaledEuclidean, compute_squared_norms

_MIN_FEATURES = 64
_MAX_COMPONENTS = 128
_SAMPLE_ROWS = 512
#: Fraction of the variance that the components must explain, before the extra ones are added.
_MIN_EXPLAINED_VARIANCE = 0.9
_EXTRA_COMPONENTS = 8


@dataclass(frozen=True)
class PcaLowerBound(ScaledEuclidean):
    """A metric with few dimensions whose distances never exceed those of the original metric."""

    basis: np.ndarray = field(kw_only=True)

    def scaled_differences(self, values: np.ndarray, origin: np.ndarray) -> np.ndarray:
        differences = super().scaled_differences(values, origin)
        projected = differences @ self.basis
        # The residual keeps the kernel's margin, which scales with the norm, above the rounding
        # error.
        squared_residuals = compute_squared_norms(differences) - compute_squared_norms(projected)
        return np.column_stack([projected, np.sqrt(squared_residuals.clip(min=0)) / 2])


def fit_pca_lower_bound(features: np.ndarray, metric: ScaledEuclidean) -> PcaLowerBound | None:
    """Fit the bound to a sample of `features`, or return None if it would not save time.

    At most a quarter as many components as features must explain `_MIN_EXPLAINED_VARIANCE`.
    """
    if features.shape[1] < _MIN_FEATURES or len(features) < _SAMPLE_ROWS:
        return None
    rows = metric.scaled_differences(
        features[:: len(features) // _SAMPLE_ROWS][:_SAMPLE_ROWS], features[0]
    )
    rows -= rows.mean(axis=0)
    rows /= np.abs(rows).max() or 1
    max_components = min(_MAX_COMPONENTS, features.shape[1] // 4)
    # One step of subspace iteration. A poor basis affects speed, never the result.
    basis = np.linalg.qr(rows.T @ (rows @ rows[:max_components].T))[0]
    projected = rows @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected)
    last_component = np.searchsorted(
        variances[::-1].cumsum(), _MIN_EXPLAINED_VARIANCE * compute_squared_norms(rows).sum()
    )
    if last_component == max_components:
        return None
    return PcaLowerBound(
        **vars(metric), basis=basis @ rotation[:, ::-1][:, : last_component + _EXTRA_COMPONENTS]
    )
