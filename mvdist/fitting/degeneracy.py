"""Refuse a fit whose correlations would be 1 whatever the data."""

from collections.abc import Iterable, Mapping, Sequence

from mvdist.data.base import Corpus
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, warn
from mvdist.linalg.covariance import Array
from mvdist.linalg.criteria import top_singular_triplets
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.reductions.samples import DistinctRows

# Loose enough for float32 products.
_PERFECT = 1 - 1e-4
_EXACT = 1 - 1e-9


def refuse_constant_views(
    views: Iterable[str], spreads: Iterable[Array], confounds: str | None = None
) -> None:
    for view, own in zip(views, spreads, strict=True):
        if not own.any():
            when = " once the confounds are removed" if confounds else ""
            raise InputError(f"view {view!r} is constant{when}, so nothing can correlate with it")


def refuse_forced_correlations(
    corpus: Corpus,
    problem: RidgeProblem,
    settings: Sequence[Setting],
    ranks_by_view: Mapping[str, int],
    n_confounds: int = 0,
) -> None:
    """n different rows span n - 1 directions, so unshrunk views with more between them must meet.

    Repeats add no direction, and each confound takes one. Counting the different rows can take a
    pass, which only a perfect correlation earns.
    """
    views, ranks = list(ranks_by_view), list(ranks_by_view.values())
    unshrunk = {view for view, setting in enumerate(settings) if setting.shrinkage == 0}
    if len(unshrunk) < 2:
        return
    for (i, j), between in problem.whitened(settings)[2].items():
        highest = top_singular_triplets(between, 1)[1][0] if {i, j} <= unshrunk else 0
        if highest < _PERFECT:
            continue
        needed = ranks[i] + ranks[j] + n_confounds + 1
        n_distinct = _count(corpus, DistinctRows(needed, (views[i], views[j])))
        if n_distinct < needed:
            less = f" less {n_confounds:,} confounds" if n_confounds else ""
            raise InputError(
                f"views {views[i]!r} and {views[j]!r} have ranks {ranks[i]:,} and {ranks[j]:,} "
                f"but only {n_distinct:,} different rows{less}, so without shrinkage even pure "
                "noise would correlate perfectly; use RidgeCCA, or leave shrinkage at 'auto'"
            )
        if highest > _EXACT:
            warn(
                f"views {views[i]!r} and {views[j]!r} correlate perfectly; check for a column "
                "that is in both, and for rows that repeat up to rounding"
            )


def _count(corpus: Corpus, distinct: DistinctRows) -> int:
    """The first rows usually reach the limit. A growing corpus's may not be among those fitted."""
    if not corpus.grows:
        among_first = len(distinct.summarise(corpus.first_rows(2 * distinct.limit)))
        if among_first == distinct.limit:
            return among_first
    return len(reduce(corpus, list(corpus.views), distinct, "Counting different rows"))
