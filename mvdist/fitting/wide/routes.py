"""Which route a linear correlation method takes, from the shape of the views alone."""

from collections.abc import Mapping

from mvdist.errors import InputError
from mvdist.selection.tuning import Request

ROUTES = ("covariance", "rows", "subspace")
FEW_ROWS = 2000
# Covariances are always cheap up to the first width, and too dear beyond the second.
_NARROW, _WIDE = 1000, 5000
_SMALLEST_SUBSPACE = 256


def choose_route(
    widths: Mapping[str, int], requests: Mapping[str, Request], n_rows: int, asked: str | None
) -> tuple[str, list[str]]:
    """The route, and the views that it narrows."""
    if asked == "covariance":
        return asked, []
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
    return (route if wide else "covariance"), wide
