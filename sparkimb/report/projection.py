"""Projection of sampled rows to two dimensions. No Spark job runs here."""

from dataclasses import dataclass

import numpy as np
from pyspark.sql import types as T
from scipy import sparse

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.features import CategoricalFeature, Feature, NumericFeature
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import compute_moments, compute_squared_norms, fit_metric
from sparkimb.report.drawing import abbreviate

_MICROSECONDS_PER_DAY = 86_400e6


@dataclass
class ProjectionAxis:
    """The meaning of one axis of a projection."""

    title: str
    #: For a categorical feature, the values at ticks 0, 1, 2, ...
    names: list[object] | None = None
    #: Whether the coordinates are days since 1970.
    is_time: bool = False


@dataclass
class Projection2D:
    xy: np.ndarray
    axes: list[ProjectionAxis]


def project_rows(rows: ColumnBatch, layout: FeatureLayout, scale: str, seed: int) -> Projection2D:
    """Use the features as coordinates if there are at most two, else two principal components."""
    rng = np.random.default_rng(seed % 2**64)
    if len(layout.features) > 2 or sum(feature.n_features for feature in layout.features) > 2:
        return _project_on_principal_components(_build_scaled_matrix(rows, layout, scale), rng)
    coordinates = [
        _get_feature_coordinates(rows, feature, feature_index, rng)
        for feature in layout.features
        for feature_index in range(feature.n_features)
    ]
    while len(coordinates) < 2:
        coordinates.append((rng.random(len(rows)), ProjectionAxis("(random jitter)", names=[])))
    return Projection2D(
        np.column_stack([values for values, _ in coordinates]), [axis for _, axis in coordinates]
    )


def _get_feature_coordinates(
    rows: ColumnBatch, feature: Feature, feature_index: int, rng: np.random.Generator
) -> tuple[np.ndarray, ProjectionAxis]:
    title = abbreviate(feature.column_name, 40)
    if isinstance(feature, CategoricalFeature):
        values = rows[feature.name].to_pylist()
        category_indices = {name: index for index, name in enumerate(sorted(set(values)))}
        jitter = rng.uniform(-0.25, 0.25, len(rows))
        return np.array([category_indices[value] for value in values]) + jitter, ProjectionAxis(
            title, list(category_indices)
        )
    numbers = rows["dense_features"][:, feature.start + feature_index]
    if not isinstance(feature, NumericFeature):
        return numbers, ProjectionAxis(f"{title}[{feature_index}]")
    if feature.unit != 1:
        return numbers / _MICROSECONDS_PER_DAY, ProjectionAxis(title, is_time=True)
    return numbers, ProjectionAxis(title, is_time=isinstance(feature.field.dataType, T.DateType))


def _build_scaled_matrix(rows: ColumnBatch, layout: FeatureLayout, scale: str) -> sparse.csr_matrix:
    """Build a matrix whose Euclidean distances are those a sampler would use on this sample."""
    metric = fit_metric(compute_moments(rows), [feature.unit for feature in layout.numbers], scale)
    parts = [
        sparse.csr_matrix(
            metric.scaled_differences(rows["dense_features"], rows["dense_features"].mean(axis=0))
        )
    ]
    if "sparse_features" in rows:
        sparse_features = metric.scale_sparse(rows["sparse_features"])
        used_indices, column_indices = np.unique(sparse_features.indices, return_inverse=True)
        parts.append(
            sparse.csr_matrix(
                (sparse_features.data, column_indices, sparse_features.indptr),
                (len(rows), len(used_indices)),
            )
        )
    for category_hashes in rows["category_hashes"].T if "category_hashes" in rows else []:
        column_indices = np.unique(category_hashes, return_inverse=True)[1]
        one_hot_values = np.full(len(rows), np.sqrt(metric.categorical_penalty / 2))
        parts.append(sparse.csr_matrix((one_hot_values, (np.arange(len(rows)), column_indices))))
    return sparse.hstack(parts, format="csr")


def _project_on_principal_components(
    matrix: sparse.csr_matrix, rng: np.random.Generator
) -> Projection2D:
    """Run PCA by subspace iteration, which centers a sparse matrix without densifying it."""
    mean = np.asarray(matrix.mean(axis=0)).ravel()
    basis = rng.normal(size=(matrix.shape[1], 12))
    for _ in range(12):
        scores = matrix @ basis - mean @ basis
        basis = np.linalg.qr(matrix.T @ scores)[0]
    # Pad, because there may be fewer than two rows or components.
    scores = np.pad(matrix @ basis - mean @ basis, ((0, 2), (0, 2)))
    left, singular_values, _ = np.linalg.svd(scores, full_matrices=False)
    xy = left[:-2, :2] * singular_values[:2]
    total_variance = compute_squared_norms(matrix).sum() - len(xy) * (mean @ mean)
    variance_ratios = (
        (singular_values[:2] ** 2 / total_variance).clip(0, 1)
        if total_variance > 0
        else np.zeros(2)
    )
    axes = [
        ProjectionAxis(f"Component {n} ({ratio:.0%} of the variance)")
        for n, ratio in enumerate(variance_ratios, 1)
    ]
    return Projection2D(xy, axes)
