"""Columns as users name them: by name, number, range or pattern."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from mvdist.errors import InputError, suggestion


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """Find a column by name, then by name in another letter case, then by its number from 0."""
    wanted = wanted.strip()
    # A header's comment sign, as in #OTU, is not kept.
    for fold in (str, str.casefold, lambda name: name.lstrip("# ").casefold()):
        matches = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
        if len(matches) > 1:
            raise InputError(
                f"{len(matches)} columns are named {wanted!r}; give its number instead"
            )
        if matches:
            return matches[0]
    is_number = wanted.isascii() and wanted.isdigit() and int(wanted) < len(names)
    return int(wanted) if is_number else None


def select_columns(file: str, names: Sequence[str], selectors: Sequence[str]) -> list[int]:
    """The columns of a selector such as `a,b`, `first:last`, `4:461` or `gene_*`; or all.

    An item that starts with a minus sign, as in `-year`, leaves columns out.
    """
    if not selectors:
        return list(range(len(names)))
    if len(selectors) > 1:
        raise InputError(f"{file} has no parts to pick with #{selectors[0]}; select columns once")
    items = selectors if selectors[0] in names else selectors[0].split(",")
    left_out = [item for item in items if item.startswith("-") and item not in names]
    unwanted = {index for item in left_out for index in _item(file, names, item[1:])}
    picked = [item for item in items if item not in left_out] or [":"]
    indexes = dict.fromkeys(index for item in picked for index in _item(file, names, item))
    return [index for index in indexes if index not in unwanted]


def _item(file: str, names: Sequence[str], item: str) -> Sequence[int]:
    if (index := find_column(names, item)) is not None:
        return [index]
    first, colon, last = (part.strip() for part in item.partition(":"))
    found: Sequence[int]
    if colon and re.fullmatch("[0-9]*", first + last):
        stop = int(last or len(names))
        if stop > len(names):
            raise InputError(f"{file} has {len(names):,} columns, so {item} runs past its end")
        found = range(int(first or 0), stop)
    elif colon:
        stop = _item(file, names, last)[-1] + 1 if last else len(names)
        found = range(_item(file, names, first)[0] if first else 0, stop)
    else:
        found = [index for index, name in enumerate(names) if fnmatchcase(name, item.strip())]
    if not found:
        raise InputError(f"{file} has no column {item!r}; {suggestion(item, names[:2000])}")
    return found
