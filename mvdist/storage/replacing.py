"""Replacing a file or folder of results, so that no reader takes a part of it for the whole."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mvdist.storage.location import UNFINISHED, Location
from mvdist.storage.ownership import MARKER_FILE, Kind, marker_bytes

_NOTICE = b"mvdist is replacing these results. If it was interrupted, write them again.\n"


@contextmanager
def replacing(target: Location, kind: Kind) -> Iterator[Location]:
    """Yield a path at which to write a file or folder, and then move that to `target`.

    After a failure `target` is as it was. The exception is a folder of several files on an object
    store, which has no rename: if its move is interrupted, readers get an error.

    Once the result is in place, drafts that earlier writers of `target` left are removed.
    """
    prefix = f"{UNFINISHED}{hashlib.sha256(target.name.encode()).hexdigest()[:12]}-"

    def fresh_name() -> Location:
        return target.parent / f"{prefix}{uuid.uuid4().hex}"

    abandoned = []
    with suppress(PermissionError):
        abandoned = [name for name in target.parent.entries() if name.startswith(prefix)]
    draft = fresh_name()
    try:
        yield draft
        if target.is_local:
            _rename(draft, target, fresh_name())
        elif draft.is_file():
            draft.copy_to(target)
        else:
            _copy_folder(draft, target, kind)
    finally:
        draft.remove()
    for name in abandoned:
        with suppress(OSError):
            # Renamed first, so that a writer who is still at work cannot publish half of it.
            if target.is_local:
                os.replace((target.parent / name).url, draft.url)
            (draft if target.is_local else target.parent / name).remove()


def _rename(draft: Location, target: Location, aside: Location) -> None:
    if not os.path.isdir(target.url):
        os.replace(draft.url, target.url)
        return
    os.replace(target.url, aside.url)
    try:
        os.replace(draft.url, target.url)
    except OSError:
        os.replace(aside.url, target.url)
        raise
    aside.remove()


def _copy_folder(draft: Location, target: Location, kind: Kind) -> None:
    """Readers begin at a folder's entry points, so those go first and come last."""
    drafted, earlier = draft.files(), set(target.files()) - {MARKER_FILE}
    names = [name for name in drafted if name != MARKER_FILE]
    # Without a marker, the next writer would take what an interruption leaves for a stranger's.
    (target / MARKER_FILE).publish(marker_bytes(kind), replace=True)
    if len(earlier.union(names)) > 1:
        for name in sorted(filter(_is_entry_point, earlier.union(names)), key=_depth):
            if name.endswith(".parquet"):
                # Readers of Parquet would not miss a part, but they refuse a broken one.
                (target / name).publish(_NOTICE, replace=True)
            elif name in earlier:
                (target / name).remove()
    for name in earlier.difference(names):
        (target / name).remove()
    for name in sorted(names, key=lambda name: (_is_entry_point(name), -_depth(name))):
        (draft / name).copy_to(target / name)
    if MARKER_FILE not in drafted:
        (target / MARKER_FILE).remove()


def _is_entry_point(name: str) -> bool:
    return name.endswith(("zarr.json", "part-000000000000.parquet")) or name.startswith(
        "manifests/"
    )


def _depth(name: str) -> int:
    """Manifests count as the top, since they name the Zarr groups."""
    return -1 if name.startswith("manifests/") else name.count("/")
