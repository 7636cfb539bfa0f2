"""A marker in every folder that mvdist makes, so that it never writes into anyone else's."""

import json
from contextlib import suppress
from typing import Literal

from mvdist.errors import InputError
from mvdist.storage.location import Location

Kind = Literal[
    "corpus", "model", "registry", "scores", "vectors", "predictions", "matches", "report", "demo"
]

# Parquet readers pass over names that start with an underscore.
MARKER_FILE = "_mvdist.json"
_COMMITTED_KINDS = ("corpus", "registry")


def marker(kind: Kind) -> dict[str, dict[str, str]]:
    return {"mvdist": {"kind": kind}}


def marker_bytes(kind: Kind) -> bytes:
    return json.dumps(marker(kind)).encode()


def kind_of(folder: Location) -> str | None:
    """What mvdist made here, or None."""
    # A Zarr group carries the marker in its attributes, as its readers warn of foreign files.
    for name in (MARKER_FILE, "zarr.json"):
        with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            document = json.loads((folder / name).read())
            return str(
                (document if name == MARKER_FILE else document["attributes"])["mvdist"]["kind"]
            )
    return None


def require(folder: Location, *kinds: Kind) -> str:
    """The kind of this folder, which must be one of those given."""
    found = kind_of(folder)
    if found in kinds:
        return str(found)
    wanted = " or ".join(kinds)
    if found:
        raise InputError(f"{folder} is an mvdist {found} folder, not a {wanted}")
    if not folder.exists():
        raise InputError(f"there is no {wanted} at {folder}; check the path")
    raise InputError(f"{folder} is not an mvdist {wanted}: it has no {MARKER_FILE}")


def check_writable(folder: Location, kind: Kind) -> None:
    """Refuse a path that holds anything but an earlier folder of this kind."""
    # Listed before the marker is read: a racing writer always creates its marker first.
    if not (folder.is_file() or folder.names()):
        return
    found = kind_of(folder)
    if found != kind:
        held = f"an mvdist {found} folder" if found else "something that mvdist did not make"
        raise InputError(f"{folder} already holds {held}; choose another path for the {kind}")


def claim(folder: Location, kind: Kind) -> None:
    """Make the folder, or go on using one of the same kind."""
    check_writable(folder, kind)
    with suppress(FileExistsError):
        # A folder that takes commits finds out here, before any work, whether its store can.
        replace = kind not in _COMMITTED_KINDS
        (folder / MARKER_FILE).publish(marker_bytes(kind), replace=replace)
    require(folder, kind)
