"""Filling the numpydoc Parameters section of a public name from its Params' descriptions."""

import inspect
import re
import textwrap
from collections.abc import Iterable


def format_annotation(annotation: object) -> str:
    """Return `annotation` without module prefixes: "list[str] | None"."""
    return re.sub(
        r"(?<![\w'.-])(?:[a-z_]\w*\.)+(?=[A-Za-z])", "", inspect.formatannotation(annotation)
    )


def fill_docstring(
    docstring: str, placeholder: str, parameters: Iterable[tuple[inspect.Parameter, str]]
) -> str:
    """Replace `placeholder` with a numpydoc entry for each parameter and its description."""
    lines = []
    for parameter, description in parameters:
        default = "" if parameter.default is parameter.empty else f", default={parameter.default!r}"
        lines.append(f"{parameter.name} : {format_annotation(parameter.annotation)}{default}")
        lines.append(textwrap.indent(textwrap.fill(description, 92), "    "))
    return inspect.cleandoc(docstring).replace(placeholder, "\n".join(lines))
