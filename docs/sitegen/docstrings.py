"""A Sphinx extension that puts the exports' docstrings on a page for each topic of the API."""

import inspect
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.osutil import FileAvoidWrite
from sphinx.util.typing import ExtensionMetadata

from docs.sitegen.api import api_index, exports
from docs.sitegen.markdown import DOCS, PAGE_MENTION, page
from docs.sitegen.topics import TOPICS, Topic
from mvdist.extend import Classifier, SharedSpace

_BASES = (SharedSpace, Classifier)
# mvdist calls these on an estimator. They are shown on the base classes, for a method's author.
_HOOKS = {"resampling_problem", "restore", "saved", "uses_labels", "uses_partial_rows"}


def write_topic_pages(app: Sphinx) -> None:
    """Write docs/reference/api/, which git ignores."""
    folder = DOCS / "reference/api"
    folder.mkdir(exist_ok=True)
    pages = {folder / f"{topic.slug}.md": _topic_page(topic) for topic in TOPICS}
    for stale in set(folder.iterdir()) - pages.keys():
        stale.unlink()
    for path, text in pages.items():
        with FileAvoidWrite(path) as file:
            file.write(text)


def _topic_page(topic: Topic) -> str:
    guides = "; ".join(f"[](../../{guide}.md)" for guide in topic.guides.split())
    entries = [_entry(topic.module, name, export) for name, export in exports(topic).items()]
    return page([f"# {topic.title}", guides and f"In the manual: {guides}.", *entries])


def _entry(module: str, name: str, export: Any) -> str:
    directive = [f".. autofunction:: {module}.{name}"]
    if inspect.isclass(export):
        directive = [f".. autoclass:: {module}.{name}"]
        if members := _documented_members(export):
            directive.append(f"   :members: {', '.join(members)}")
        if base := _base_of(export):
            directive.append(f"\n   It has the methods of `~mvdist.extend.{base.__name__}`.")
    return "\n".join(["```{eval-rst}", *directive, "```"])


def _base_of(export: type) -> type | None:
    """Return the base class whose entry shows the methods that an estimator shares with others."""
    return next((base for base in _BASES if base in export.__mro__[1:]), None)


def _documented_members(export: type) -> list[str]:
    base = _base_of(export)
    names = {
        name
        for owner in export.__mro__
        if owner.__module__.startswith("mvdist") and not (base and issubclass(base, owner))
        for name, member in vars(owner).items()
        if not name.startswith(("_", "set_")) and hasattr(member, "__get__")
    }
    return sorted(names - _HOOKS if base else names)


def link_index_to_entries(app: Sphinx, name: str, source: list[str]) -> None:
    """On the site, the index links to the entries, where the plain file links to the source."""
    if name == "reference/api":
        source[0] = api_index(lambda topic, export: f"#{topic.module}.{export}")


def adapt_docstring(
    app: Sphinx, kind: str, name: str, documented: Any, options: Any, lines: list[str]
) -> None:
    """Link a docstring's mentions of the manual, and keep its absolute values as plain text."""
    for number, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[number] = PAGE_MENTION.sub(r":doc:`/\1`", line).replace("|", "\\|")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("builder-inited", write_topic_pages)
    app.connect("source-read", link_index_to_entries)
    app.connect("autodoc-process-docstring", adapt_docstring)
    return {"parallel_read_safe": True}
