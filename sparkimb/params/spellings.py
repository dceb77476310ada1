"""Error messages that translate a scikit-learn or MLlib spelling into sparkimb's."""

import re
from collections.abc import Collection

from sparkimb.errors import format_items, format_suggestion

#: Parameter names of other libraries, in snake case. `labelCol` needs no entry.
_PARAMETER_SPELLINGS = {
    "random_state": "seed",
    "features_col": "feature_cols",
    "input_cols": "feature_cols",
    "categorical_features": "categorical_cols",
    "probability_col": "score_col",
    "raw_prediction_col": "score_col",
    "sample_weight": "weight_col",
    "class_weight": "weights",
    "pos_label": "positive_label",
    "metric_name": "metric",
    "scoring": "metric",
    "n_splits": "n_folds",
    "num_folds": "n_folds",
    "cv": "n_folds",
    "test_size": "weights",
    "n_neighbors": "k",
    "num_trees": "n_estimators",
    "y_true": "label_col",
    "y_pred": "prediction_col",
    "y_score": "score_col",
}
#: By function or class, the replacement for a `metric` parameter that it lacks.
_METRIC_HINTS = {
    "evaluate": " It computes every metric: use evaluate(df)['f1'].",
    "Evaluation": " Use Evaluation().score(df, 'f1').",
}
_METHOD_HINTS = {
    "fit_resample": "Call transform(df) on a Spark DataFrame, or resample(df) for a report too.",
    "fit_predict": "Call fit(df).transform(df), or transform(df) if there is no fit.",
    "predict": "Call transform(df) on the fitted model.",
    "predict_proba": "Call transform(df) on the fitted model.",
    "set_params": "Call setParams(name=value).",
    "get_params": "Call extractParamMap() or explainParams().",
}


def _find_parameter(name: str, parameters: Collection[str]) -> str | None:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    candidates = (snake_case, _PARAMETER_SPELLINGS.get(snake_case))
    return next((candidate for candidate in candidates if candidate in parameters), None)


def format_unknown_parameter(owner: str, name: str, parameters: Collection[str]) -> str:
    spelling = _find_parameter(name, parameters)
    hint = f" Use {spelling}." if spelling else format_suggestion(name, parameters)
    if _find_parameter(name, ["metric"]):
        hint = _METRIC_HINTS.get(owner, hint)
    return (
        f"{owner} has no parameter {name!r}.{hint} "
        f"It takes {format_items(parameters, max_items=50)}."
    )


def format_extra_positional(owner: str, positional: list[str], parameters: Collection[str]) -> str:
    """Return the message for a call such as `evaluate(y_true, y_pred)`."""
    column_params = [name for name in parameters if name.endswith(("_col", "_cols"))]
    hint = f" Name a Spark DataFrame's columns with {format_items(column_params)}."
    return (
        f"{owner} takes only {format_items(positional)} by position, and the rest as keywords."
        f"{hint if column_params else ''}"
    )


def format_unknown_attribute(owner: str, name: str, parameters: Collection[str]) -> str:
    hint = _METHOD_HINTS.get(name, "")
    if name.startswith(("set", "get")) and (spelling := _find_parameter(name[3:], parameters)):
        call = f"setParams({spelling}=...)" if name[0] == "s" else f"getOrDefault({spelling!r})"
        hint = f"Call {call}."
    return f"{owner!r} object has no attribute {name!r}. {hint}".rstrip()
