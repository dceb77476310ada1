"""Passing parameter values from one stage to another."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pyspark.ml.param import Params

from sparkimb.params.typed import TypedParams

ParamsT = TypeVar("ParamsT", bound=TypedParams)


def get_param_values(source: Params, names: Iterable[str]) -> dict[str, Any]:
    """Return the value that is set for each Param in `names`, or else its default."""
    return {name: source.getOrDefault(name) for name in names}


def create_with_shared_params(params_class: type[ParamsT], source: Params) -> ParamsT:
    """Return a new `params_class` with the values of the Params that `source` also has."""
    shared_names = filter(source.hasParam, params_class.get_typed_params())
    return params_class(**get_param_values(source, shared_names))


def copy_with_params(stage: Any, **values: object) -> Any:
    """Return a copy of `stage` with `values`. Names that are not its Params are ignored."""
    return stage.copy(
        {stage.getParam(name): value for name, value in values.items() if stage.hasParam(name)}
    )


def copy_with_defaults(stage: Any, **values: object) -> Any:
    """Like `copy_with_params`, but a Param that is set on `stage` retains its value."""
    unset_names = (name for name in values if stage.hasParam(name) and not stage.isSet(name))
    return copy_with_params(stage, **{name: values[name] for name in unset_names})
