"""ROC AUC compared with scikit-learn's on three bundled UCI data sets. -s prints the values."""

import numpy as np
import pytest
from sklearn import datasets, ensemble, svm
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sparkimb import IsolationForest, OneClassSVM
from tests.sampling.support import make_dataframe

#: (loader, rare class, maximum rare rows, n_estimators). With the default of 100 trees, two seeds
#: of one library differ by more than the tolerance.
TABLES = {
    "breast cancer": (datasets.load_breast_cancer, 0, 40, 500),
    "digits": (datasets.load_digits, 4, 40, 2000),
    "wine": (datasets.load_wine, 0, 15, 500),
}


@pytest.mark.parametrize("name", TABLES)
def test_roc_auc_is_within_two_hundredths_of_scikit_learn(spark, name):
    load, rare_class, max_rare_rows, n_estimators = TABLES[name]
    x, classes = load(return_X_y=True)
    is_selected = (classes != rare_class) | (np.cumsum(classes == rare_class) <= max_rare_rows)
    x, y = x[is_selected], (classes[is_selected] == rare_class).astype(int)
    is_test = (y == 1) | (np.arange(len(y)) % 2 == 1)
    df = make_dataframe(spark, x, y)
    train, test = df.where("label = 1 OR id % 2 = 0"), df.where("label = 1 OR id % 2 = 1")
    shared_params = {"normal_label": 0, "scale": "standard", "stable_input": True}
    forest = ensemble.IsolationForest(n_estimators=n_estimators, random_state=0)
    pairs = {
        "forest": (IsolationForest(n_estimators=n_estimators, **shared_params), forest),
        "svm": (OneClassSVM(nu=0.5, **shared_params), svm.OneClassSVM()),
        "approximate svm": (
            OneClassSVM(nu=0.5, max_exact_rows=0, **shared_params),
            svm.OneClassSVM(),
        ),
    }

    auc_differences = {}
    for method, (detector, reference) in pairs.items():
        rows = detector.fit(train).transform(test).select("label", "outlier_score").collect()
        reference = make_pipeline(StandardScaler(), reference).fit(x[~is_test])
        actual_auc = roc_auc_score(*zip(*rows, strict=True))
        reference_auc = roc_auc_score(y[is_test], -reference.score_samples(x[is_test]))
        print(
            f"{name} ({len(y)} rows), {method}: {actual_auc:.3f}, scikit-learn {reference_auc:.3f}"
        )
        auc_differences[method] = actual_auc - reference_auc

    assert min(auc_differences.values()) >= -0.02, auc_differences
