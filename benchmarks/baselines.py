"""The imbalanced-learn and scikit-learn baselines, from Parquet input to result.

`python -m benchmarks.baselines NAME INPUT OUTPUT` is the baseline for the command line, so this
module imports neither Spark nor sparkimb.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder

CORE_COUNT = 2
CLUSTER_BALANCE_THRESHOLD = 0.05
#: SMOTENC builds a dense one-hot row for each neighbor of each synthetic row. With 10,000
#: categories that takes tens of gigabytes, so its input is easier: infrequent categories are merged
#: into one.
_MAX_SMOTENC_CATEGORIES = 100


def get_feature_columns(df: Any) -> list[str]:
    names = df.column_names if isinstance(df, pa.Table) else df.columns
    return [name for name in names if name.startswith("x")]


def get_string_columns(table: pa.Table) -> list[str]:
    return [name for name in get_feature_columns(table) if table[name].type == pa.string()]


def get_numeric_matrix(table: pa.Table) -> Any:
    """Return the non-string features as an array, or as CSR for a sparse vector column."""
    table = table.select(get_feature_columns(table)).drop_columns(get_string_columns(table))
    if not pa.types.is_struct(table[0].type):
        return table.to_pandas().to_numpy()
    _, size, indices, values = table[0].combine_chunks().flatten()
    csr_arrays = (
        array.to_numpy().copy() for array in (values.values, indices.values, indices.offsets)
    )
    return sparse.csr_matrix(tuple(csr_arrays), (len(table), size[0].as_py()))


def build_feature_matrix(table: pa.Table) -> Any:
    """Return all features. Strings are one-hot encoded with sparkimb's categorical penalty."""
    string_columns = get_string_columns(table)
    if not string_columns:
        return get_numeric_matrix(table)
    one_hot = OneHotEncoder().fit_transform(table.select(string_columns).to_pandas())
    if string_columns == get_feature_columns(table):
        return one_hot / np.sqrt(2)
    x = get_numeric_matrix(table)
    return sparse.hstack([x, one_hot * np.median(x.std(axis=0)) / np.sqrt(2)], "csr")


def _make_knn(k: int) -> NearestNeighbors:
    """Return an estimator for `k` neighbors plus the query itself.

    Tree search needs `n_jobs` to use both cores; brute force always uses both.
    """
    return NearestNeighbors(n_neighbors=k + 1, n_jobs=CORE_COUNT)


def _make_sampler(name: str) -> Any:
    # The baseline of `evaluate` must not be charged for these imports.
    from imblearn import combine
    from imblearn import over_sampling as over
    from imblearn import under_sampling as under

    return {
        "SMOTE": over.SMOTE(k_neighbors=_make_knn(5)),
        "SMOTENC": over.SMOTENC("auto", k_neighbors=_make_knn(5)),
        "ADASYN": over.ADASYN(n_neighbors=_make_knn(5)),
        "BorderlineSMOTE": over.BorderlineSMOTE(
            k_neighbors=_make_knn(5), m_neighbors=_make_knn(10)
        ),
        # With the default threshold, no cluster of the benchmark tables qualifies and it raises.
        "KMeansSMOTE": over.KMeansSMOTE(
            k_neighbors=_make_knn(2),
            cluster_balance_threshold=CLUSTER_BALANCE_THRESHOLD,
            n_jobs=CORE_COUNT,
        ),
        "RandomOverSampler-shrinkage": over.RandomOverSampler(shrinkage=1.0),
        "SMOTETomek": combine.SMOTETomek(
            smote=over.SMOTE(k_neighbors=_make_knn(5)), n_jobs=CORE_COUNT
        ),
        "SMOTEENN": combine.SMOTEENN(smote=over.SMOTE(k_neighbors=_make_knn(5)), n_jobs=CORE_COUNT),
        "TomekLinks": under.TomekLinks(n_jobs=CORE_COUNT),
        "EditedNearestNeighbours": under.EditedNearestNeighbours(n_jobs=CORE_COUNT),
        "RepeatedEditedNearestNeighbours": under.RepeatedEditedNearestNeighbours(n_jobs=CORE_COUNT),
        "AllKNN": under.AllKNN(n_jobs=CORE_COUNT),
        "NeighbourhoodCleaningRule": under.NeighbourhoodCleaningRule(n_jobs=CORE_COUNT),
        "NearMiss": under.NearMiss(n_jobs=CORE_COUNT),
        "NearMiss-3": under.NearMiss(version=3, n_jobs=CORE_COUNT),
        # It queries one row at a time, so `n_jobs` would only add threading overhead.
        "CondensedNearestNeighbour": under.CondensedNearestNeighbour(),
    }[name]


def _cap_cardinality(table: pa.Table) -> pd.DataFrame:
    df = table.select(get_feature_columns(table)).to_pandas()
    for name in get_string_columns(table):
        is_frequent = df[name].isin(df[name].value_counts().index[:_MAX_SMOTENC_CATEGORIES])
        df[name] = df[name].where(is_frequent, "other").astype("category")
    return df


def resample(name: str, directory: Path, output_path: Path | None = None) -> dict[str, Any]:
    """Return the output `row_count` and `kept_indices`. Non-feature columns are dropped."""
    table, sampler = pq.read_table(directory), _make_sampler(name)
    if "random_state" in sampler.get_params(deep=False):
        sampler.set_params(random_state=0)
    x = _cap_cardinality(table) if name == "SMOTENC" else build_feature_matrix(table)
    x, y = sampler.fit_resample(x, table["label"].to_numpy())
    if output_path and sparse.issparse(x):
        csr_arrays = [pa.ListArray.from_arrays(x.indptr, array) for array in (x.indices, x.data)]
        pq.write_table(pa.table([*csr_arrays, y], ["indices", "values", "label"]), output_path)
    elif output_path:
        pd.DataFrame(x).rename(columns=str).assign(label=y).to_parquet(output_path)
    return {"row_count": len(y), "kept_indices": getattr(sampler, "sample_indices_", [])}


def compute_scores(df: pd.DataFrame) -> dict[str, Any]:
    """Compute the metrics. MCC represents all that derive from one confusion matrix."""
    label, score = df["label"].to_numpy(), df["x0"].to_numpy()
    return {
        "mcc": metrics.matthews_corrcoef(label, score >= 0.5),
        "average_precision": metrics.average_precision_score(label, score),
        "roc_auc": metrics.roc_auc_score(label, score),
        "brier": metrics.brier_score_loss(label, score),
        "log_loss": metrics.log_loss(label, score),
    }


if __name__ == "__main__":
    name, input_directory, output_directory = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if name == "scores":
        result = compute_scores(pd.read_parquet(input_directory))
    else:
        result = resample(name, input_directory, output_directory / "rows.parquet")
    np.savez(output_directory / "result.npz", **result)
