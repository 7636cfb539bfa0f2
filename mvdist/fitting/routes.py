"""Which route a linear correlation method takes, from the shape of the views alone."""

from collections.abc import Mapping
from typing import NamedTuple

from mvdist.errors import InputError
from mvdist.fitting.objective import Objective

FEW_ROWS = 2000
# Covariances are always cheap up to the first width, and too dear beyond the second.
_NARROW, _WIDE = 1000, 5000
_SMALLEST_SUBSPACE = 256


class Route(NamedTuple):
    """One of "covariance", "rows" and "subspace", and the views that it narrows."""

    name: str
    wide_views: list[str]


def choose_route(widths: Mapping[str, int], objective: Objective, n_rows: int) -> Route:
    """Return the route that the objective asks for, or else the one that suits this shape."""
    asked, requests = objective.route, objective.requests
    if asked == "covariance":
        return Route(asked, [])
    route = asked or ("rows" if n_rows <= FEW_ROWS else "subspace")
    if route == "rows":
        limit = n_rows if asked else max(n_rows, _NARROW)
    else:
        limit = _SMALLEST_SUBSPACE if asked else _WIDE
    wide = [view for view, width in widths.items() if width > limit]
    if asked and not wide:
        wide = [max(widths, key=widths.__getitem__)]
    # A subspace that was fitted to the pairing is only a fair stand-in under shrinkage.
    if route == "subspace" and any(requests[view].shrinkage == 0 for view in wide):
        if asked:
            raise InputError("route='subspace' needs some shrinkage; leave it at 'auto'")
        wide = [view for view in wide if requests[view].shrinkage != 0]
    return Route(route if wide else "covariance", wide)
