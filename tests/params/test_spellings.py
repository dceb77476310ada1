"""A habit from scikit-learn, MLlib or pandas works, or raises an error with sparkimb's spelling."""

import pandas as pd
import pytest

from sparkimb import (
    SMOTE,
    Evaluation,
    ImbalanceEvaluator,
    Pipeline,
    SparkimbError,
    evaluate,
    kneighbors,
    stratified_folds,
)


@pytest.mark.parametrize(
    ("function", "keyword", "expected"),
    [
        (SMOTE, "random_state", "Use seed."),
        (SMOTE, "labelCol", "Use label_col."),
        (SMOTE, "featuresCol", "Use feature_cols."),
        (SMOTE, "k_neighbours", "Did you mean 'k_neighbors'?"),
        (SMOTE, "n_jobs", "It takes "),
        (ImbalanceEvaluator, "metricName", "Use metric."),
        (evaluate, "pos_label", "Use positive_label."),
        (evaluate, "y_true", "Use label_col."),
        (evaluate, "metric", "It computes every metric: use evaluate(df)['f1']."),
        (evaluate, "metricName", "It computes every metric: use evaluate(df)['f1']."),
        (Evaluation, "metric", "Use Evaluation().score(df, 'f1')."),
        (kneighbors, "random_state", "Use seed."),
        (kneighbors, "n_neighbors", "Use k."),
        (stratified_folds, "numFolds", "Use n_folds."),
    ],
)
def test_an_unknown_keyword_names_the_parameter_to_use(function, keyword, expected):
    with pytest.raises(TypeError) as error:
        function(**{keyword: 1})

    assert f"has no parameter {keyword!r}. {expected}" in str(error.value)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("fit_resample", "Call transform(df)"),
        ("set_params", "Call setParams("),
        ("setLabelCol", "Call setParams(label_col=...)"),
        ("getSeed", "Call getOrDefault('seed')"),
    ],
)
def test_an_unknown_method_names_the_call_to_use(method, expected):
    with pytest.raises(AttributeError) as error:
        getattr(SMOTE(), method)

    assert expected in str(error.value)


@pytest.mark.parametrize("function", [SMOTE().transform, evaluate, stratified_folds])
def test_a_pandas_dataframe_names_the_conversion(function):
    with pytest.raises(SparkimbError, match=r"pandas.*spark\.createDataFrame"):
        function(pd.DataFrame({"label": [0, 1]}))


def test_a_positional_argument_lists_the_keywords():
    with pytest.raises(TypeError, match=r"Pipeline takes keywords only: 'stages'"):
        Pipeline([SMOTE()])


def test_label_arrays_name_the_column_parameters():
    with pytest.raises(TypeError, match=r"only 'df' by position.*'label_col', 'prediction_col'"):
        evaluate([0, 1], [1, 1])


def test_a_categorical_smote_class_names_its_replacement():
    with pytest.raises(ImportError, match=r"no SMOTENC\. Use SMOTE\(categorical_cols="):
        from sparkimb import SMOTENC  # noqa: F401
    with pytest.raises(ImportError, match=r"no SMOTEN\. Use SMOTE\("):
        from sparkimb import SMOTEN  # noqa: F401


def test_named_steps_are_not_reported_as_a_missing_list():
    with pytest.raises(SparkimbError, match="stages must be a list whose every item is a "):
        Pipeline(stages=[("smote", SMOTE())])


def test_a_single_column_name_is_a_list_of_one():
    smote = SMOTE(feature_cols="amount", categorical_cols="amount")

    assert repr(smote) == "SMOTE(feature_cols=['amount'], categorical_cols=['amount'])"
