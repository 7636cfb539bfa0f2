"""Which records and fields some stored files hold."""

import json
import zipfile

from mvdist.lifecycle.release_0_2 import upgrade_header


def files_in(archive_path):
    """The name and bytes of each file in a zip archive."""
    with zipfile.ZipFile(archive_path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def stored_fields(files):
    """`records_in` the models and `.bin` files among these pairs of a name and bytes."""
    found = set()
    for name, content in files:
        if name.endswith("model.json"):
            model = json.loads(content)
            found |= records_in([*model["params"].values(), *model["state"].values()])
        elif name.endswith(".bin"):
            header = upgrade_header(json.loads(content.partition(b"\n")[0]))
            found |= records_in(header["value"])
    return found


def records_in(tree):
    """Each stable name in some JSON, paired with None and with each of its fields."""
    if isinstance(tree, list):
        return set().union(*map(records_in, tree))
    if not isinstance(tree, dict):
        return set()
    ((tag, content),) = tree.items()
    if isinstance(content, dict) and tag not in ("sklearn", "estimator"):
        return {(tag, field) for field in (None, *content)} | records_in(list(content.values()))
    return records_in(content)
