"""The layout that docs/architecture.md and docs/api.md describe."""

import re
import runpy
from pathlib import Path

import sparkimb
from sparkimb.sampling.registry import get_sampler_classes

ROOT = Path(__file__).parents[1]
#: Each may import only those before it.
LAYERS = [
    *["errors", "display", "progress", "params", "numerics", "distributed", "data", "neighbors"],
    *[
        "sampling",
        "metrics",
        "ml",
        "model_selection",
        "outliers",
        "report",
        "io",
        "cli",
        "__main__",
    ],
]


def test_imports_point_one_way():
    upward = []
    for path in set((ROOT / "sparkimb").rglob("*.py")) - {ROOT / "sparkimb" / "__init__.py"}:
        own = LAYERS.index(path.relative_to(ROOT).with_suffix("").parts[1])
        imported = re.findall(r"^\s*from sparkimb\.(\w+)", path.read_text(), re.MULTILINE)
        upward += [(path.name, layer) for layer in imported if LAYERS.index(layer) > own]
    assert upward == []


def test_api_reference_is_current_and_lists_every_public_name():
    script = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))
    api_reference = script["PAGE_PATH"].read_text()

    assert api_reference == script["render_page"](), "run scripts/write_api.py"
    assert [name for name in sparkimb.__all__ if f"### `{name}`\n" not in api_reference] == []


def test_every_sampler_has_a_section_with_its_plot():
    sections = (ROOT / "docs" / "samplers.md").read_text().split("\n### ")
    sections_by_title = {section.partition("\n")[0]: section for section in sections}

    for method, sampler_class in get_sampler_classes().items():
        assert f"(images/{method}.png)" in sections_by_title[sampler_class.__name__]


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    page_names = [page.name for page in (ROOT / "docs").glob("*.md")]

    assert [name for name in page_names if f"(docs/{name})" not in readme] == []


def test_relative_links_resolve_to_files():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]:
        links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name
