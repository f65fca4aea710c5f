"""Builds the manual: `sphinx-build -W docs site`. A broken link is a warning, and so an error."""

import posixpath
import re
from pathlib import Path
from typing import Any

from click import Context
from click.testing import CliRunner

from tabpfn_ext.cli import main

ROOT = Path(__file__).parents[1]
# The pages that also stand at the top of the repository, by their names on the site.
TOP_PAGES = {"README.md": "index", "CHANGELOG.md": "changelog", "CONTRIBUTING.md": "contributing"}

project = html_title = "amlb-tabpfn"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False


def include_top_page(_app: Any, name: str, source: list[str]) -> None:
    """Put a top page's text in front of its stub, with links that start from this folder."""

    def from_docs(link: re.Match[str]) -> str:
        path = link[0]
        return f"{TOP_PAGES[path]}.md" if path in TOP_PAGES else posixpath.relpath(path, "docs")

    for file, page in TOP_PAGES.items():
        if page == name:
            text = (ROOT / file).read_text("utf-8")
            source[0] = re.sub(r"(?<=\]\()(?!http)[^)#]+", from_docs, text) + "\n" + source[0]


def add_commands_help(_app: Any, name: str, source: list[str]) -> None:
    if name != "commands":
        return
    for command in main.list_commands(Context(main)):
        text = CliRunner().invoke(main, [command, "--help"], prog_name="tabpfn-ext").output
        source[0] += f"\n## {command}\n\n```text\n{text}```\n"


def skip_scikit_learns_members(
    _app: Any, _kind: str, _name: str, member: Any, *_: Any
) -> bool | None:
    return True if str(getattr(member, "__module__", "")).startswith("sklearn") else None


def setup(app: Any) -> None:
    app.connect("source-read", include_top_page)
    app.connect("source-read", add_commands_help)
    app.connect("autodoc-skip-member", skip_scikit_learns_members)
