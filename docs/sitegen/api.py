"""The API reference: an index of the exports by topic, from their docstrings."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from docs.sitegen.markdown import page, table
from docs.sitegen.topics import TOPICS, Topic

_INTRODUCTION = """\
# API

These are all of mvdist's public names. `import mvdist` gives them, as in `mvdist.RidgeCCA` and
`mvdist.plots.scores`, and `mvdist.__version__` is the release's number. The names that start with
`extend` need `from mvdist import extend`.

Each name links to its docstring, which gives the parameters, the results and, for an estimator, the
objective and an example. In Python, `help(mvdist.RidgeCCA)` shows the same. The methods that
estimators share, such as `fit` and `save`, are under
[What every estimator has](#what-every-estimator-has)."""


def api_index(link: Callable[[Topic, str], str]) -> str:
    """Return the index. `link` gives the address of an export's docstring."""
    parts = [_INTRODUCTION]
    for topic in TOPICS:
        prefix = f"{topic.module}.".removeprefix("mvdist.")
        rows = [
            (f"[`{prefix}{name}`]({link(topic, name)})", _summary(export))
            for name, export in exports(topic).items()
        ]
        parts += [f"## {topic.title}", table(("Name", "Summary"), rows)]
    return page(parts)


def exports(topic: Topic) -> dict[str, Any]:
    """Return the topic's classes and functions, by name."""
    return {name: getattr(import_module(topic.module), name) for name in topic.names.split()}


def source_link(topic: Topic, name: str) -> str:
    """Return the path of the file that defines an export, from docs/reference/."""
    return "../../" + exports(topic)[name].__module__.replace(".", "/") + ".py"


def _summary(export: Any) -> str:
    return (inspect.getdoc(export) or "").partition("\n\n")[0]
