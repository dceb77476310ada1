"""The columns that one pipeline stage reads and writes, taken from its Params.

Names are in lower case, because Spark resolves columns without regard to case.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pyspark.ml.feature import RFormula, RFormulaModel, SQLTransformer

from sparkimb.ml.probabilities import HasScoreCol
from sparkimb.ml.stages import HoldoutStage, PriorShiftStage, get_first_param
from sparkimb.ml.weights import ClassWeighter, ClassWeighterModel
from sparkimb.sampling.base import Sampler

#: In the sources of an output, every column that exists before the stage.
ALL_COLUMNS = "*"

_INPUT_PARAMS = ("inputCols", "inputCol", "features_cols", "featuresCol", "feature_cols")
_PREDICTION_PARAMS = (
    *("predictionCol", "probabilityCol", "rawPredictionCol"),
    *("prediction_col", "probability_col", "raw_prediction_col", "score_col", "outlier_col"),
)
_SQL_KEYWORDS = {
    *("as", "case", "when", "then", "else", "end", "and", "or", "not", "is", "null", "true"),
    *("false", "in", "between", "like", "div", "int", "bigint", "float", "double", "string"),
}
_SQL_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:``|[^`])*`|\w+|\S""", re.DOTALL
)


@dataclass(frozen=True)
class StageColumns:
    #: The columns that the stage transforms or learns from.
    inputs: list[str] = field(default_factory=list)
    #: The label, weight, id and validation columns that it needs in addition.
    auxiliary_inputs: list[str] = field(default_factory=list)
    #: For each column that it writes, the columns from which it is computed.
    outputs: dict[str, list[str]] = field(default_factory=dict)
    #: The stage declares no columns, so it may read and write any.
    is_opaque: bool = False


def get_stage_columns(stage: Any) -> StageColumns:
    if isinstance(stage, SQLTransformer):
        return _parse_select_list(stage.getStatement())
    if isinstance(stage, RFormula | RFormulaModel):
        return _parse_formula(stage)
    label = get_column_names(stage, "labelCol", "label_col")
    if isinstance(stage, Sampler):
        features = get_column_names(stage, "feature_cols") if stage.needs_features() else []
        added = get_column_names(stage, "weight_col") + get_column_names(stage, "provenance_col")
        auxiliary = label + get_column_names(stage, "id_col")
        return StageColumns(features, auxiliary, dict.fromkeys(added, label))
    weight = get_column_names(stage, "weightCol", "weight_col")
    if isinstance(stage, ClassWeighter | ClassWeighterModel):
        sources = label + (weight if get_first_param(stage, "multiply") else [])
        return StageColumns([], sources, dict.fromkeys(weight, sources))
    auxiliary = label + weight + get_column_names(stage, "validationIndicatorCol")
    if isinstance(stage, HasScoreCol):
        score = get_column_names(stage, "score_col")
        rewritten = get_column_names(stage, "output_col", "score_col")
        written = rewritten if stage.hasParam("output_col") else []
        written = written + get_column_names(stage, "prediction_col")
        return StageColumns(score, auxiliary, dict.fromkeys(written, score))
    inputs = get_column_names(stage, *_INPUT_PARAMS)
    written = get_column_names(stage, "outputCols", "outputCol")
    if get_first_param(stage, "outputCols") and len(written) == len(inputs):
        pairs = zip(written, inputs, strict=True)
        return StageColumns(inputs, auxiliary, {output: [source] for output, source in pairs})
    written += [name for param in _PREDICTION_PARAMS for name in get_column_names(stage, param)]
    is_opaque = not (inputs or written or isinstance(stage, HoldoutStage | PriorShiftStage))
    return StageColumns(
        inputs, auxiliary, dict.fromkeys(written, inputs or [ALL_COLUMNS]), is_opaque
    )


def get_column_names(stage: Any, *params: str) -> list[str]:
    """Return the column names in the first of `params` that is defined and not empty."""
    value: Any = next(filter(None, (get_first_param(stage, param) for param in params)), [])
    names = value if isinstance(value, list | tuple) else [value]
    return [name.lower() for name in names if isinstance(name, str)]


def _parse_formula(stage: RFormula | RFormulaModel) -> StageColumns:
    response, _, terms = (get_first_param(stage, "formula") or "~ .").lower().partition("~")
    label = [response.strip(" `")] if response.strip() else []
    names = [name.strip("`") for name in re.findall(r"`[^`]*`|[\w.]+", terms)]
    removed = {name.strip("`") for name in re.findall(r"-\s*(`[^`]*`|[\w.]+)", terms)}
    features = [ALL_COLUMNS if name == "." else name for name in names if name not in removed]
    outputs = {stage.getFeaturesCol().lower(): features}
    if label and label != [stage.getLabelCol().lower()]:
        outputs[stage.getLabelCol().lower()] = label
    return StageColumns(features, label, outputs)


def _parse_select_list(statement: str) -> StageColumns:
    """Read `SELECT ... FROM __THIS__ ...`. Any other statement is opaque."""
    tokens = [t for t in _SQL_TOKEN.findall(statement.lower()) if not t.startswith(("--", "/*"))]
    if tokens[:1] != ["select"] or tokens.count("select") > 1:
        return StageColumns(is_opaque=True)
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens[1:]:
        depth += (token == "(") - (token == ")")
        if depth == 0 and token == "from":
            break
        if depth == 0 and token == ",":
            items.append([])
        else:
            items[-1].append(token)
    outputs = {}
    for item in items:
        if len(item) < 2 or not _is_identifier(item[-1]) or item[-2] in (".", "distinct"):
            continue  # A star, a column passed through, or an expression without an alias.
        outputs[item[-1].strip("`")] = [
            token.strip("`")
            for token, following in pairwise(item)
            if _is_identifier(token) and following != "(" and token not in _SQL_KEYWORDS
        ]
    return StageColumns([name for names in outputs.values() for name in names], [], outputs)


def _is_identifier(token: str) -> bool:
    return token.startswith("`") or token.isidentifier()
