"""Which views are linked: by a connection matrix, or by the rows that they share."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from mvdist.arrays import Array
from mvdist.errors import InputError, listing


def connection_matrix(connection: Any, views: Collection[str]) -> Array:
    """Return the checked (views, views) weights of links that join all views. None links all."""
    if connection is None:
        return 1 - np.eye(len(views))
    matrix = link_weights("connection", connection, views)
    if apart := unlinked(matrix > 0, views):
        raise InputError(f"connection leaves {apart}; link them, or fit them separately")
    return matrix


def link_weights(name: str, links: Any, views: Collection[str]) -> Array:
    """Return the parameter `name` as checked weights (views, views).

    A DataFrame or a dict of dicts is read by the views' names.
    """
    try:
        if isinstance(links, Mapping | pd.DataFrame):
            links = _by_name(name, pd.DataFrame(links), list(views))
        matrix = np.array(links, np.float64)
    except InputError:
        raise
    except (TypeError, ValueError):
        matrix = np.zeros(0)
    if matrix.shape != (len(views), len(views)):
        raise InputError(
            f"{name} must be a square matrix of numbers, with a row for each of the views "
            f"{listing(views)}, got {links!r}"
        )
    if not (np.isfinite(matrix) & (matrix >= 0) & (matrix == matrix.T)).all():
        raise InputError(f"{name} must be symmetric, finite and nowhere negative")
    if matrix.diagonal().any():
        raise InputError(f"{name} must have zeros on its diagonal: a view has no link to itself")
    return matrix


def linked_positions(links: Array) -> list[tuple[int, int]]:
    """Return the pairs of views, by position, that a connection matrix links."""
    return [(first, second) for first, second in np.argwhere(np.triu(links)).tolist()]


def unlinked(links: Any, views: Collection[str]) -> str | None:
    """Return words for the views that no chain of links joins to the first, if there are any."""
    part = connected_components(links, directed=False)[1]
    apart = [view for view, label in zip(views, part, strict=True) if label != part[0]]
    return f"{listing(apart)} cut off from {next(iter(views))!r}" if apart else None


def require_shared_rows(links: Any, views: Collection[str]) -> None:
    """Raise unless a chain joins all the views, given which pairs of them share enough rows."""
    if apart := unlinked(links, views):
        raise InputError(f"the rows leave {apart}; check that the views share their ids")


def _by_name(name: str, table: pd.DataFrame, views: list[str]) -> Array:
    if unknown := {*table.index, *table.columns} - set(views):
        raise InputError(
            f"{name} names {listing(sorted(map(str, unknown)))}, but the views are {listing(views)}"
        )
    matrix = table.reindex(index=views, columns=views).to_numpy(np.float64)
    # A link that is named once holds both ways.
    return np.nan_to_num(np.where(np.isnan(matrix), matrix.T, matrix), posinf=np.inf)
