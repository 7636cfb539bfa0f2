"""Which view names can also name a stored array."""

import re
from collections.abc import Collection

from mvdist.errors import InputError

_STORABLE = re.compile(r"(?!__)\w([\w .+-]{0,62}[\w+-])?")
_RESERVED = ("ids", "zarr.json")


def check_storable_names(views: Collection[str]) -> None:
    for view in views:
        if not _STORABLE.fullmatch(view) or view in _RESERVED:
            raise InputError(
                f"a stored view cannot be named {view!r}; use up to 64 letters, digits, spaces "
                "and _ . + -, starting with a letter or digit, and not 'ids'"
            )
    if len({view.casefold() for view in views}) < len(views):
        raise InputError(f"the views {list(views)} must differ by more than letter case")
