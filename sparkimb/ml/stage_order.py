"""Rejects a pipeline that would fail or be silently wrong, and finds a valid stage order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sparkimb.errors import SparkimbError
from sparkimb.ml.calibration import Calibrator
from sparkimb.ml.lineage import INPUT, ColumnLineage
from sparkimb.ml.probabilities import HasScoreCol
from sparkimb.ml.stage_columns import ALL_COLUMNS
from sparkimb.ml.stages import (
    FitOnlyStage,
    HoldoutStage,
    PriorShiftStage,
    get_first_param,
    get_weight_col,
    is_classifier,
    is_tuner,
    may_fit_predictor,
)
from sparkimb.ml.threshold import ThresholdTuner
from sparkimb.ml.weights import ClassWeighter
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.cleaning import CleaningSampler


class _Precedence(NamedTuple):
    """The stage at index `before` must precede the one at `after`."""

    before: int
    after: int
    #: What goes wrong otherwise.
    reason: str = ""
    #: The remedy if no order satisfies every constraint.
    fallback: str = ""


def validate_stages(stages: Sequence[Any], input_cols: Sequence[str]) -> None:
    """Raise a SparkimbError for flattened `stages` that cannot be fitted correctly."""
    lineage, violations = _find_valid_order(stages, input_cols)
    _validate_params(lineage)
    if violations:
        raise SparkimbError(
            f"{violations[0].reason} Order the stages as [{_format_stages(lineage)}]."
        )


def _find_valid_order(
    stages: Sequence[Any], input_cols: Sequence[str]
) -> tuple[ColumnLineage, list[_Precedence]]:
    """Return the lineage of a valid order, and the constraints that earlier orders violated.

    It sorts topologically until no constraint is violated, since a new order can reveal new ones.
    """
    order = list(range(len(stages)))
    predecessors: dict[int, set[int]] = defaultdict(set)
    violations: list[_Precedence] = []
    while True:
        lineage = ColumnLineage([stages[index] for index in order], input_cols)
        rules = list(_list_precedences(lineage))
        new_violations = [rule for rule in rules if rule.before > rule.after]
        if not new_violations:
            return lineage, violations
        violations += new_violations
        for rule in rules:
            predecessors[order[rule.after]].add(order[rule.before])
        remaining, order = order, []
        while remaining:
            ready = next((i for i in remaining if predecessors[i].isdisjoint(remaining)), None)
            if ready is None:
                cause = next((rule for rule in violations if rule.fallback), violations[0])
                raise SparkimbError(
                    f"{cause.reason} No order of these stages avoids that. "
                    + (cause.fallback or "Remove one of them, or change its columns.")
                )
            remaining.remove(ready)
            order.append(ready)


def _list_precedences(lineage: ColumnLineage) -> Iterator[_Precedence]:
    for index, stage in enumerate(lineage.stages):
        yield from _order_score_stage(lineage, index)
        yield from _order_writers(lineage, index)
        if isinstance(stage, Sampler | FitOnlyStage):
            yield from _order_fit_only_stage(lineage, index)
        if isinstance(stage, ClassWeighter) and stage.is_balancing:
            yield from _order_balancing_weighter(lineage, index)
        yield from _order_synthesizing_sampler(lineage, index)


def _order_writers(lineage: ColumnLineage, reader: int) -> Iterator[_Precedence]:
    """A stage follows the stages that write the columns that it reads."""
    stages, columns = lineage.stages, lineage.columns[reader]
    # A fitted model does not read the label and weights that its Params still name.
    needed = columns.inputs + (columns.auxiliary_inputs if hasattr(stages[reader], "fit") else [])
    for name in [ALL_COLUMNS] if columns.is_opaque else needed:
        versions = lineage.resolve_names([name], reader)
        for version in versions:
            # Stages that rewrite scores are ordered by `_order_score_stage`.
            if version.writer != INPUT and not isinstance(stages[version.writer], HasScoreCol):
                yield _Precedence(version.writer, reader)
        if not versions and (writer := _find_later_creator(lineage, name, reader)) is not None:
            reason = (
                f"{lineage.names[reader]} reads column {name!r}, which "
                f"{lineage.names[writer]} writes later."
            )
            yield _Precedence(writer, reader, reason)


def _find_later_creator(lineage: ColumnLineage, name: str, reader: int) -> int | None:
    for index in range(reader + 1, len(lineage.stages)):
        outputs = lineage.columns[index].outputs
        if name in outputs and name not in outputs[name]:
            return index
    return None


def _order_score_stage(lineage: ColumnLineage, index: int) -> Iterator[_Precedence]:
    """The order is classifier, PriorCorrection, Calibrator, ThresholdTuner."""
    stage, name = lineage.stages[index], lineage.names[index]
    classifiers = lineage.find_stages(is_classifier)
    if isinstance(stage, PriorShiftStage):
        reason = f"{name} must come after a classifier that this pipeline fits."
        if not classifiers:
            raise SparkimbError(f"{reason} It computes the class priors from the training rows.")
        yield _Precedence(classifiers[0], index, reason)
    for other_index, other in enumerate(lineage.stages):
        if isinstance(stage, PriorShiftStage) and isinstance(other, HoldoutStage):
            reason = (
                f"{name} would shift the probabilities that {lineage.names[other_index]} was "
                "fitted to, so it must come before that stage."
            )
            yield _Precedence(index, other_index, reason)
        if isinstance(stage, Calibrator) and isinstance(other, ThresholdTuner):
            reason = "A Calibrator would overwrite the ThresholdTuner's predictions."
            yield _Precedence(index, other_index, reason)


def _order_fit_only_stage(lineage: ColumnLineage, index: int) -> Iterator[_Precedence]:
    """A sampler or weighter precedes a predictor, and follows the stage that flags validation."""
    names = lineage.names
    predictors = lineage.find_stages(may_fit_predictor)
    if predictors:
        reason = f"{names[index]} would have no effect on {names[predictors[-1]]}."
        yield _Precedence(index, predictors[-1], reason)
    for predictor in lineage.find_stages(may_fit_predictor, after=index):
        for flag in lineage.resolve_param(predictor, "validationIndicatorCol"):
            if flag.writer not in (INPUT, index):
                reason = (
                    f"{names[index]} would change the validation rows of {names[predictor]}, "
                    f"because {names[flag.writer]} writes {flag.name!r} after it."
                )
                fallback = f"Add {flag.name!r} to the input instead."
                yield _Precedence(flag.writer, index, reason, fallback)


def _order_balancing_weighter(lineage: ColumnLineage, index: int) -> Iterator[_Precedence]:
    """Balanced weights are computed from the class sizes that the next classifier trains on."""
    end = min(lineage.find_stages(is_classifier, after=index), default=len(lineage.stages))
    for sampler_index in range(index + 1, end):
        sampler = lineage.stages[sampler_index]
        if isinstance(sampler, Sampler) and not isinstance(sampler, CleaningSampler):
            reason = (
                f"ClassWeighter would balance class sizes that {lineage.names[sampler_index]} "
                "then changes, so the imbalance would be corrected twice."
            )
            yield _Precedence(sampler_index, index, reason)


def _order_synthesizing_sampler(lineage: ColumnLineage, index: int) -> Iterator[_Precedence]:
    """A column computed from a sampler's features is stale in the rows that it synthesizes."""
    features = lineage.get_synthesized_columns(index)
    if not features:
        return
    names = lineage.names
    consistent_columns = features | lineage.get_label_aliases(index) | set(lineage.get_labels())
    predictors = lineage.find_stages(may_fit_predictor)
    for reader in range(index + 1, max(predictors, default=len(names) - 1) + 1):
        for version in sorted(set(lineage.resolve_inputs(reader)) - consistent_columns):
            if INPUT < version.writer < index and lineage.trace_sources([version]) & features:
                writer = names[version.writer]
                verb = "may compute" if lineage.columns[version.writer].is_opaque else "computes"
                reason = (
                    f"{writer} {verb} {version.name!r} from the feature_cols of "
                    f"{names[index]}, which would copy that column into synthetic "
                    f"rows unchanged, and {names[reader]} would read the copies."
                )
                fallback = f"List {version.name!r} in the sampler's feature_cols."
                yield _Precedence(index, version.writer, reason, fallback)


def _validate_params(lineage: ColumnLineage) -> None:
    """Reject the mistakes that no order corrects."""
    for index, stage in enumerate(lineage.stages):
        name = lineage.names[index]
        if is_tuner(stage) and any(isinstance(s, Sampler) for s in lineage.stages[:index]):
            raise SparkimbError(
                f"A {name} after a sampler would validate on resampled rows. "
                f"Make the pipeline the {name}'s estimator instead."
            )
        if isinstance(stage, ClassWeighter):
            _require_weight_reader(lineage, index)
        if not get_first_param(stage, "training_shares") and isinstance(stage, PriorShiftStage):
            _require_uncorrected_scores(lineage, index)
        _require_feature_reader(lineage, index)


def _require_weight_reader(lineage: ColumnLineage, weighter: int) -> None:
    classifiers = lineage.find_stages(is_classifier, after=weighter)
    weights = [w for i in classifiers for w in lineage.resolve_param(i, "weightCol", "weight_col")]
    if not classifiers or any(w.writer == weighter for w in lineage.trace_sources(weights)):
        return
    classifier = lineage.stages[classifiers[0]]
    if weights and (weight_col := get_weight_col(classifier)):
        remedy = f"Set weight_col={weight_col!r} and multiply=True on the ClassWeighter."
    elif getattr(classifier, "getEstimator", lambda: classifier)().hasParam("weightCol"):
        remedy = f"Set weightCol={get_weight_col(lineage.stages[weighter])!r}."
    else:
        remedy = "Remove the ClassWeighter."
    raise SparkimbError(f"{lineage.names[classifiers[0]]} would ignore the class weights. {remedy}")


def _require_feature_reader(lineage: ColumnLineage, sampler: int) -> None:
    features = lineage.get_synthesized_columns(sampler)
    classifiers = lineage.find_stages(is_classifier, after=sampler) if features else []
    pending = [version for index in classifiers for version in lineage.resolve_inputs(index)]
    read_columns = set()  # The columns that exist at the sampler and reach a classifier.
    while pending:
        version = pending.pop()
        if version.writer < sampler:
            read_columns.add(version)
        else:
            pending += lineage.get_sources(version)
    if read_columns and read_columns.isdisjoint(features):
        raise SparkimbError(
            f"{lineage.names[sampler]} synthesizes "
            f"feature_cols={sorted(version.name for version in features)}, which "
            f"{lineage.names[classifiers[0]]} does not read, so it would train on "
            f"duplicates only. Set feature_cols={sorted(version.name for version in read_columns)}."
        )


def _require_uncorrected_scores(lineage: ColumnLineage, index: int) -> None:
    for score in lineage.resolve_inputs(index):
        if score.writer != INPUT and isinstance(lineage.stages[score.writer], PriorShiftStage):
            raise SparkimbError(
                f"{lineage.names[index]} would correct {score.name!r} a second time. "
                "Remove one of the two stages."
            )


def _format_stages(lineage: ColumnLineage) -> str:
    """Stages of the same class are distinguished by their first output, or else their uid."""
    return ", ".join(
        name
        if lineage.names.count(name) == 1
        else f"{name}({next(iter(columns.outputs), stage.uid)})"
        for stage, name, columns in zip(lineage.stages, lineage.names, lineage.columns, strict=True)
    )
