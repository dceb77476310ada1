"""Which stage of a pipeline writes each column, and from which other columns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pyspark.ml.feature import StringIndexer, StringIndexerModel

from sparkimb.ml.stage_columns import ALL_COLUMNS, get_column_names, get_stage_columns
from sparkimb.ml.stages import HoldoutStage, is_classifier
from sparkimb.sampling.base import BaseOverSampler, Sampler

#: The `writer` of a column of the pipeline's input.
INPUT = -1


class ColumnVersion(NamedTuple):
    """A column as one stage wrote it. A stage that overwrites a column makes a new version."""

    name: str
    writer: int


class ColumnLineage:
    """The data flow of flattened `stages`. Stages are identified by index; no Spark job runs."""

    def __init__(self, stages: Sequence[Any], input_cols: Iterable[str]) -> None:
        self.stages = list(stages)
        self.names = [type(stage).__name__ for stage in stages]
        self.columns = [get_stage_columns(stage) for stage in stages]
        self._input_cols = [name.lower() for name in input_cols]

    def find_stages(self, predicate: Callable[[Any], bool], after: int = INPUT) -> list[int]:
        """Return the indices above `after` of the stages that satisfy `predicate`."""
        return [i for i in range(after + 1, len(self.stages)) if predicate(self.stages[i])]

    def resolve_names(self, names: Iterable[str], reader: int) -> list[ColumnVersion]:
        """Return the versions that the stage `reader` sees. Unknown names are omitted."""
        versions = []
        for name in names:
            if name == ALL_COLUMNS:
                written = (output for c in self.columns[:reader] for output in c.outputs)
                versions += self.resolve_names({*self._input_cols, *written} - {name}, reader)
            elif (writer := self._find_writer(name, reader)) is not None:
                versions.append(ColumnVersion(name, writer))
        return versions

    def _find_writer(self, name: str, reader: int) -> int | None:
        earlier = range(reader - 1, -1, -1)
        declared = next((index for index in earlier if name in self.columns[index].outputs), None)
        if declared is not None:
            return declared
        if name in self._input_cols:
            return INPUT
        return next((index for index in earlier if self.columns[index].is_opaque), None)

    def resolve_param(self, reader: int, *params: str) -> list[ColumnVersion]:
        return self.resolve_names(get_column_names(self.stages[reader], *params), reader)

    def resolve_inputs(self, reader: int) -> list[ColumnVersion]:
        return self.resolve_names(self.columns[reader].inputs, reader)

    def resolve_label(self, reader: int) -> list[ColumnVersion]:
        return self.resolve_param(reader, "labelCol", "label_col")

    def get_sources(self, version: ColumnVersion) -> list[ColumnVersion]:
        """Return the columns from which `version` is directly computed."""
        if version.writer == INPUT:
            return []
        names = self.columns[version.writer].outputs.get(version.name, [ALL_COLUMNS])
        return self.resolve_names(names, version.writer)

    def trace_sources(self, versions: Iterable[ColumnVersion]) -> set[ColumnVersion]:
        """Return `versions` and every column from which they are computed, at any depth."""
        visited: set[ColumnVersion] = set()
        pending = list(versions)
        while pending:
            if (version := pending.pop()) not in visited:
                visited.add(version)
                pending += self.get_sources(version)
        return visited

    def get_labels(self) -> list[ColumnVersion]:
        """Return the labels of the classifiers and of the stages fitted on held-out rows."""
        return [
            label
            for index, stage in enumerate(self.stages)
            if is_classifier(stage) or isinstance(stage, HoldoutStage)
            for label in self.resolve_label(index)
        ]

    def get_label_aliases(self, reader: int) -> set[ColumnVersion]:
        """Return a stage's label, and the columns of which it is the index."""
        aliases = self.resolve_label(reader)
        for version in aliases:  # The loop also visits the versions that it appends.
            if version.writer != INPUT and isinstance(
                self.stages[version.writer], StringIndexer | StringIndexerModel
            ):
                aliases += self.get_sources(version)
        return set(aliases)

    def get_synthesized_columns(self, index: int) -> set[ColumnVersion]:
        """Return the columns for which a sampler computes new values. It copies all others."""
        stage = self.stages[index]
        if not isinstance(stage, Sampler):
            return set()
        steps = stage._resolve_steps()
        synthesizes = any(
            isinstance(step, BaseOverSampler) and step.needs_features() for step in steps
        )
        return set(self.resolve_inputs(index)) if synthesizes else set()

    def has_synthetic_values(self, version: ColumnVersion, reader: int) -> bool:
        """Whether the training rows of `reader` may have values that no input row has."""
        sources = self.trace_sources([version])
        return any(sources & self.get_synthesized_columns(index) for index in range(reader))

    def get_population_weight_col(self, classifier: int) -> str | None:
        """Return the classifier's weight column, unless the pipeline computes it from the label.

        Weights that depend on the label alone shift the class priors. Any others say how much of
        the population each row represents.
        """
        labels = self.get_label_aliases(classifier)

        def is_class_weight(version: ColumnVersion) -> bool:
            if version in labels or version.writer == INPUT:
                return version in labels
            is_sampler = isinstance(self.stages[version.writer], Sampler)
            return is_sampler or all(map(is_class_weight, self.get_sources(version)))

        weights = self.resolve_param(classifier, "weightCol", "weight_col")
        return next((weight.name for weight in weights if not is_class_weight(weight)), None)
