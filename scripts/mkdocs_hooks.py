"""MkDocs hooks that add the README, and the files outside docs/ that pages link to, to the site.

Links in the sources are relative paths in the repository, so that they also work in a clone.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
#: A Markdown link to a relative path.
LINK_PATTERN = re.compile(r"\[(?P<text>[^\]]*)\]\((?!\w+:)(?P<path>[^)#]+)(?P<anchor>[^)]*)\)")


def get_site_uri(path: Path) -> str:
    """Return the location in the site of a file in the repository."""
    uri = path.relative_to(ROOT).as_posix()
    return "index.md" if uri == "README.md" else uri.removeprefix("docs/")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add every file that is reachable by links from the README."""
    pending, visited = [ROOT / "README.md"], set()
    while pending:
        path = pending.pop()
        if path in visited or not path.is_file():
            continue
        visited.add(path)
        if not path.is_relative_to(ROOT / "docs"):
            files.append(File.generated(config, get_site_uri(path), abs_src_path=str(path)))
        if path.suffix == ".md":
            links = LINK_PATTERN.finditer(path.read_text(encoding="utf-8"))
            pending += [(path.parent / link["path"]).resolve() for link in links]
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Make links relative to the page's location in the site. A directory link becomes text."""

    def rewrite_link(link: re.Match[str]) -> str:
        target = (Path(page.file.abs_src_path).parent / link["path"]).resolve()
        if target.is_dir():
            return link["text"]
        uri = posixpath.relpath(get_site_uri(target), posixpath.dirname(page.file.src_uri) or ".")
        return f"[{link['text']}]({uri}{link['anchor']})"

    return LINK_PATTERN.sub(rewrite_link, markdown)
