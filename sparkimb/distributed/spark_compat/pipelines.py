"""What depends on how PySpark's `Pipeline` and tuners fit and save their stages."""

import sys
from traceback import walk_stack
from typing import Any, NoReturn

from pyspark.ml import Pipeline
from pyspark.ml.param import Params


class PythonPipeline(Pipeline):
    """A `Pipeline` that a tuner saves with the pipeline's own writer."""

    @property
    def _to_java(self) -> NoReturn:
        # A tuner saves any stage that has this method as the corresponding PySpark JVM class.
        raise AttributeError("_to_java")


class NestedStageContainer(PythonPipeline):
    """PySpark's tuners save a grid over a nested stage only if a `Pipeline` lists that stage."""

    stages = None  # type: ignore[assignment]
    copy = Params.copy

    def getStages(self) -> list[Any]:
        return [value for value in self._paramMap.values() if isinstance(value, Params)]


def list_fitting_pipelines() -> list[Pipeline]:
    """Return each `pyspark.ml.Pipeline` that any thread is fitting.

    It calls a plain `fit` on each stage, so only a call stack shows it.
    """
    return [
        frame.f_locals["self"]
        for innermost in sys._current_frames().values()
        for frame, _ in walk_stack(innermost)
        if frame.f_code is Pipeline._fit.__code__
    ]
