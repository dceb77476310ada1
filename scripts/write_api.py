"""Write docs/api.md from the public names, their signatures and their docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sparkimb
from sparkimb.params.typed import TypedParams

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
SECTIONS = {
    "sampling": "Samplers",
    "neighbors": "Neighbours",
    "metrics": "Metrics",
    "ml": "Training",
    "outliers": "Outliers",
    "report": "Pictures",
    "tables": "Storage",
    "errors": "Errors",
}
INTRODUCTION = """# API reference

Import every name from `sparkimb`. Constructors take keywords only; `explainParams()` on an instance
describes each. A setting has the same name in a job file, and with hyphens on the command line.
`scripts/write_api.py` makes this page.
"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def summary(thing: Any) -> str:
    return re.split(r"\n\n", inspect.getdoc(thing) or "")[0]


def parameters(thing: Any, without: set[str]) -> str:
    if not inspect.isfunction(thing) and not issubclass(thing, TypedParams):
        return ""
    listed = (p for p in inspect.signature(thing).parameters.values() if p.name not in without)
    return ", ".join(f"`{p.replace(annotation=p.empty)}`" for p in listed)


def section(package: str) -> Iterator[str]:
    homes = sparkimb._LAZY_IMPORTS.items()
    things = {n: getattr(sparkimb, n) for n, home in homes if home.split(".")[0] == package}
    yield f"\n## {SECTIONS[package]}\n"
    shared: set[str] = set()
    if package == "sampling":
        shared = set(sparkimb.sampling.base.Sampler.get_typed_params())
        yield "Each sampler has `transform(df)`, `resample(df)` and the"
        yield "[settings of every sampler](samplers.md#settings-of-every-sampler).\n"
    yield "| Name | What it is | Parameters |\n| --- | --- | --- |"
    for name, thing in sorted(things.items(), key=lambda item: item[0].lower()):
        if isinstance(thing, dict):
            yield f"| `{name}` | {cell(summary(inspect.getmodule(next(iter(thing.values())))))} | |"
        else:
            yield f"| `{name}` | {cell(summary(thing))} | {cell(parameters(thing, shared))} |"


def page() -> str:
    return INTRODUCTION + "".join(f"{line}\n" for name in SECTIONS for line in section(name))


if __name__ == "__main__":
    PAGE.write_text(page())
