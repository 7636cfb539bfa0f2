"""Refuse a fit whose correlations would be 1, or undefined, whatever the data."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from mvdist.arrays import Array
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.linalg.criteria import top_singular_triplets
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.reductions.samples import DistinctRows

# Loose enough for float32 products.
_PERFECT = 1 - 1e-4
_EXACT = 1 - 1e-9


def refuse_constant_views(
    views: Iterable[str], deviations: Iterable[Array], confounds: str | None = None
) -> None:
    """Raise if all of a view's columns have a standard deviation of 0."""
    for view, of_columns in zip(views, deviations, strict=True):
        if not of_columns.any():
            when = " once the confounds are removed" if confounds else ""
            raise InputError(f"view {view!r} is constant{when}, so nothing can correlate with it")


def refuse_forced_correlations(
    ranks: Mapping[str, int],
    n_rows: int,
    n_confounds: int = 0,
    *,
    rows: str = "different rows",
    remedy: str = "use RidgeCCA or GCCA, with shrinkage left at 'auto'",
) -> None:
    """Raise if two unshrunk views of these `ranks` would correlate perfectly on any `n_rows` rows.

    n different rows span n - 1 directions, and each confound takes one of them. Views with more
    directions between them must share one. `rows` and `remedy` are words for the message.
    """
    for first, second in combinations(ranks, 2):
        if ranks[first] + ranks[second] + n_confounds >= n_rows:
            less = f" less {n_confounds:,} confounds" if n_confounds else ""
            raise InputError(
                f"views {first!r} and {second!r} have ranks {ranks[first]:,} and "
                f"{ranks[second]:,} but only {n_rows:,} {rows}{less}, so without shrinkage even "
                f"pure noise would correlate perfectly; {remedy}"
            )


def check_perfect_correlations(
    passes: PassRunner,
    problem: RidgeProblem,
    settings: Sequence[Setting],
    ranks: Mapping[str, int],
    n_confounds: int = 0,
) -> None:
    """Where unshrunk views correlate perfectly, raise if too few rows force that, and else warn.

    Repeated rows add no direction. Counting the different ones can take a pass, which is why it
    waits for a perfect correlation.
    """
    views = list(ranks)
    unshrunk = {view for view, setting in enumerate(settings) if setting.shrinkage == 0}
    if len(unshrunk) < 2:
        return
    for (i, j), between in problem.whitened(settings)[2].items():
        highest = top_singular_triplets(between, 1)[1][0] if {i, j} <= unshrunk else 0
        if highest < _PERFECT:
            continue
        pair = {view: ranks[view] for view in (views[i], views[j])}
        distinct = DistinctRows(sum(pair.values()) + n_confounds + 1, tuple(pair))
        refuse_forced_correlations(pair, _count(passes, distinct), n_confounds)
        if highest > _EXACT:
            warn(
                f"views {views[i]!r} and {views[j]!r} correlate perfectly; check for a column "
                "that is in both, and for rows that repeat up to rounding"
            )


def _count(passes: PassRunner, distinct: DistinctRows) -> int:
    """The first rows usually reach the limit. A growing corpus's may not be among those fitted."""
    if not passes.grows:
        among_first = len(distinct.summarise(passes.first_rows(2 * distinct.limit)))
        if among_first == distinct.limit:
            return among_first
    return len(passes.run(distinct, "Counting different rows"))
