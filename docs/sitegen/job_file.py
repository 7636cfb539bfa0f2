"""docs/reference/job-file.md, from the job file's schema."""

import inspect
import json
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.sitegen.markdown import link_mentions, page, table
from mvdist_flows.schema import Job

_INTRODUCTION = """\
# Job file

A job file is the YAML file that [`mvdist run`](commands.md#mvdist-run) and
[`mvdist serve`](commands.md#mvdist-serve) read. This one adds the new files of two folders to a
corpus, fits a model on four worker processes, and publishes it if it is no worse than the last:

```yaml
sources: {image: incoming/image, text: incoming/text}
ingest: {id: item}
corpus: corpus.zarr
method: RidgeCCA
params: {n_components: 10}
cluster: {workers: 4}
registry: models
```

A path is relative to the job file, or is a URL. An unknown key is an error that suggests the right
one. [Retraining](../guide/retraining.md) explains what a run does."""


def job_file_page() -> str:
    """Return the page: an example, and a table of keys for each section of the file."""
    return link_mentions(page([_INTRODUCTION, *_section(Job, ())]))


def _section(section: type[BaseModel], path: tuple[str, ...]) -> Iterator[str]:
    fields = {field.alias or name: field for name, field in section.model_fields.items()}
    subsections = {
        key: kind
        for key, field in fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if BaseModel in getattr(kind, "__mro__", ())
    }
    rows = []
    for key, field in fields.items():
        if not field.description:
            raise ValueError(f"{section.__name__} does not describe its key {key!r}")
        name = f"[`{key}`](#{''.join((*path, key))})" if key in subsections else f"`{key}`"
        rows.append((name, _default(field), field.description))

    yield f"## `{'.'.join(path)}`" if path else "## Keys"
    yield inspect.getdoc(section) or ""
    yield table(("Key", "Default", "Meaning"), rows)
    for key, subsection in subsections.items():
        yield from _section(subsection, (*path, key))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if not isinstance(field.default, str | float | int):
        return ""
    return "`" + json.dumps(field.default).strip('"') + "`"
