"""Public functions whose keywords are the Params of a class."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

from sparkimb.params.docstrings import fill_docstring
from sparkimb.params.spellings import format_extra_positional, format_unknown_parameter
from sparkimb.params.typed import TypedParam

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public_function(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Fill in a `{parameters:ClassName}` line, and name the right spelling of a wrong argument.

    The class is a global of the function's module.
    """
    docstring, params = function.__doc__ or "", {}
    if placeholder := re.search(r"\{parameters:(\w+)\}", docstring):
        params = function.__globals__[placeholder[1]].get_typed_params()
    signature = _expand_keywords(inspect.signature(function), params)
    positional = inspect.getfullargspec(function).args

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for name in kwargs.keys() - signature.parameters.keys():
            raise TypeError(format_unknown_parameter(function.__name__, name, signature.parameters))
        if len(args) > len(positional):
            raise TypeError(
                format_extra_positional(function.__name__, positional, signature.parameters)
            )
        return function(*args, **kwargs)

    if placeholder:
        undocumented = [
            (parameter, params[name].doc)
            for name, parameter in signature.parameters.items()
            if name in params and not re.search(rf"(?m)^ *(\w+, )*{name}(, \w+)* :", docstring)
        ]
        call.__doc__ = fill_docstring(docstring, placeholder[0], undocumented)
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _expand_keywords(
    signature: inspect.Signature, params: dict[str, TypedParam[Any]]
) -> inspect.Signature:
    """Replace `**params: Unpack[Options]` with the keys of `Options` and their defaults."""
    *parameters, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    keywords = [
        inspect.Parameter(name, last.KEYWORD_ONLY, default=params[name].default, annotation=hint)
        for name, hint in get_type_hints(*get_args(last.annotation)).items()
    ]
    return signature.replace(parameters=[*parameters, *keywords])
