"""A Sphinx extension that makes the site's sidebar from the links on the front page.

So the manual's contents are listed once, in Markdown that also reads well as a plain file.
"""

import re
from collections.abc import Iterable

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

from docs.sitegen.topics import TOPICS

# A table's first cell, if it is a link to a page. The groups are the link's text and the page.
_LISTED_PAGE = re.compile(r"^\| \[(.+?)\]\(([\w/-]+)\.md\)", re.MULTILINE)
_CHANGELOG = "```{include} ../CHANGELOG.md\n:relative-docs: docs/\n```\n"


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """Give the pages that list others a table of contents, and fill in the changelog."""
    if name == "index":
        for section in re.split(r"^## ", source[0], flags=re.MULTILINE)[1:]:
            entries = [f"{text} <{page}>" for text, page in _LISTED_PAGE.findall(section)]
            if entries:
                source[0] += _toctree(entries, f":caption: '{section.splitlines()[0]}'")
    elif name == "benchmarks/index":
        source[0] += _toctree(["*"], ":glob:")
    elif name == "reference/api":
        source[0] += _toctree(f"api/{topic.slug}" for topic in TOPICS)
    elif name == "changelog":
        source[0] = _CHANGELOG


def _toctree(entries: Iterable[str], option: str = "") -> str:
    return "\n".join(["\n```{toctree}", ":hidden:", option, "", *entries, "```\n"])


def setup(app: Sphinx) -> ExtensionMetadata:
    # After the extension that rewrites the API's index.
    app.connect("source-read", add_contents, priority=600)
    return {"parallel_read_safe": True}
