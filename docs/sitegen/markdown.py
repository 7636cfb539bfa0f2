"""Pieces of Markdown that the reference pages share."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1]
# How a docstring names a page of the manual. The group is its path in docs/, without the ending.
PAGE_MENTION = re.compile(r"\bdocs/([\w/-]+)\.md")


def page(parts: Iterable[str]) -> str:
    """Join headings, paragraphs and tables, and leave out the empty ones."""
    return "\n\n".join(filter(None, parts)) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, with each cell's text on one line."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def link_mentions(text: str) -> str:
    """Turn mentions of the manual's pages into links, for a page in docs/reference/."""
    return PAGE_MENTION.sub(r"[\1.md](../\1.md)", text)
