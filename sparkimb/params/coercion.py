"""Converting a parameter value to its annotated type, and describing that type in messages."""

import numbers
import os
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from sparkimb.errors import format_items

_TYPE_DESCRIPTIONS = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "a dict",
    NoneType: "None",
}


def coerce_type(value: Any, annotation: Any) -> Any:
    """Return `value` as a built-in instance of `annotation`, or raise a TypeError."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(value, np.generic):
        value = value.item()
    if origin in (Union, UnionType):
        # An exact match comes first, so that the label 1 does not become 1.0.
        for member in sorted(arguments, key=lambda member: member is not type(value)):
            try:
                return coerce_type(value, member)
            except TypeError:
                continue
    elif origin is Literal:
        if any(type(value) is type(choice) and value == choice for choice in arguments):
            return value
    elif origin is list:
        if np.ndim(value) == 1:
            return [coerce_type(item, arguments[0]) for item in value]
    elif origin is dict:
        if isinstance(value, Mapping):
            key_type, item_type = arguments
            return {coerce_type(k, key_type): coerce_type(v, item_type) for k, v in value.items()}
    elif annotation in (int, float):
        number_type = numbers.Integral if annotation is int else numbers.Real
        if isinstance(value, number_type) and not isinstance(value, bool):
            return annotation(value)
    elif annotation is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif isinstance(value, origin or annotation):
        return value
    raise TypeError(annotation)


def describe_type(annotation: Any) -> str:
    """Return `annotation` as a phrase for an error message, such as "an integer or None"."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(map(describe_type, arguments))
    if origin is Literal:
        return f"one of {format_items(arguments)}"
    if origin is list and arguments[0] is not Any:
        return f"a list whose every item is {describe_type(arguments[0])}"
    base_type = origin or annotation
    return _TYPE_DESCRIPTIONS.get(base_type) or f"a {base_type.__name__}"
