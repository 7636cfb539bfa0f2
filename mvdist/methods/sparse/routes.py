"""The first pass of sparse CCA, which keeps as many blocks of the covariance as fit and pay."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.fitting.connections import require_shared_rows
from mvdist.linalg.overlaps import FEWEST_SHARED_ROWS
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.repeated_passes import RepeatedPasses
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.combined import OnViews, Together
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.folds import N_FOLDS, Folds
from mvdist.reductions.presence import PartialRowsByFold
from mvdist.reductions.usable_rows import UsableRows
from mvdist.selection.folds import NESTED_BELOW_ROWS

# A product with so few entries is quicker than the overhead of a pass.
_CHEAP_ENTRIES = 2_000_000
# About how many more directions than components a start works with.
_SPARE_DIRECTIONS = 10
# For each route, the blocks that it keeps of a number of views.
_BLOCKS = {
    "covariance": lambda n_views: combinations_with_replacement(range(n_views), 2),
    "cross-covariance": lambda n_views: combinations(range(n_views), 2),
    "passes": lambda n_views: (),
}


@dataclass(frozen=True)
class SparseRoute:
    """Which moments the first pass takes.

    Attributes
    ----------
    name : "covariance", "cross-covariance" or "passes"
    moments : for each set of views, by their positions, of the rows that have those. There is one
        set of all views or, for `partial_rows`, each view and each pair.
    matrix_bytes : the memory that the fit needs for them
    """

    name: str
    moments: Together
    matrix_bytes: int

    @classmethod
    def choose(cls, passes: PassRunner, validate: bool, partial_rows: bool) -> "SparseRoute":
        """Return the route, which follows from the shape alone."""
        views = range(len(passes.views))
        sets = [*combinations(views, 1), *combinations(views, 2)] if partial_rows else [(*views,)]
        # The folds, their 16 unions that nested validation fits, and room to merge; or that room.
        copies = 24 if validate else 4
        # Past this, multiplying by the rows is less work than multiplying by the matrix.
        worthwhile = 8 * max(_CHEAP_ENTRIES, 2 * passes.n_rows * sum(passes.widths.values()))
        for name in _BLOCKS:
            moments = Together({some: _moments(passes, some, name) for some in sets})
            if moments.summary_bytes <= min(summary_budget() / copies, worthwhile):
                break
        return cls(name, moments, copies * moments.summary_bytes)

    def trials_at_once(self, passes: PassRunner, count: int, validate: bool) -> int:
        """Refuse a fit that would not fit in memory, and return how many trials make a batch."""
        vector_bytes = 8 * sum(passes.widths.values())
        # Starts, weights and their copies for scoring; the working vectors of one component.
        trial_bytes = vector_bytes * (6 * count + 6)
        # A pass should serve many trials. A matrix is at hand, so a few will do.
        batch_bytes = summary_budget() // (2 if self.name == "passes" else 16)
        n_starts = (30 if passes.n_rows < NESTED_BELOW_ROWS else 10) * validate
        start_bytes = vector_bytes * (count * n_starts + 6 * (count + _SPARE_DIRECTIONS))
        search_bytes = min(batch_bytes, 16 * n_starts * trial_bytes)
        require_local_memory(self.matrix_bytes + start_bytes + search_bytes)
        return max(1, batch_bytes // trial_bytes)

    def read(
        self, passes: PassRunner, fold_seed: int | None
    ) -> tuple[FoldCovariances | PairwiseCovariances, Folds]:
        """Make the first pass. Without a seed for the folds, all rows are fold 0."""
        names, seed, pairwise = list(passes.views), fold_seed or 0, len(self.moments.parts) > 1
        if pairwise:
            passes = passes.changed(UsableRows(2, passes.confounds), passes.all_views)
        n_folds = N_FOLDS * (fold_seed is not None)
        fewest = 1 if pairwise else len(passes.all_views)
        by_fold = PartialRowsByFold(self.moments, seed, n_folds, passes.confounds, fewest)
        folds = passes.run(by_fold, "Covariances")
        repeated = RepeatedPasses(passes)
        found = {
            some: FoldCovariances(
                repeated, [names[v] for v in some], [part[some] for part in folds.parts], seed
            )
            for some in self.moments.parts
        }
        if not pairwise:
            require_complete_rows(sum(folds.sizes), passes)
            return found[(*range(len(names)),)], folds
        alone = [found.pop((view,)) for view in range(len(names))]
        counts = np.zeros((len(names), len(names)))
        for pair, covariances in found.items():
            counts[pair] = covariances.moments(covariances.all_rows).n_rows
        require_shared_rows(counts >= FEWEST_SHARED_ROWS, names)
        return PairwiseCovariances(passes, alone, found, folds.sizes), folds


def _moments(passes: PassRunner, views: tuple[int, ...], route: str) -> OnViews:
    names, blocks = [list(passes.views)[view] for view in views], [*_BLOCKS[route](len(views))]
    if passes.confounds:
        blocks += [(len(views), view) for view in range(len(views) + 1)]
        names.append(passes.confounds)
    widths = {name: passes.all_widths[name] for name in names}
    return OnViews(CrossMoments(widths, tuple(blocks)), tuple(names))
