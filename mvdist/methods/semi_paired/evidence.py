"""The pass that every semi-paired method makes: the moments of each view and of each link."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, FeatureMap, Rescale
from mvdist.features.nystroem import Nystroem
from mvdist.linalg.covariance import Array
from mvdist.linalg.moments import Moments, total
from mvdist.methods.semi_paired.links import Ends, Link
from mvdist.reductions.combined import OnViews, Together
from mvdist.reductions.folds import COUNTED_KEYS, ByFold, fold_numbers
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.pairs import OnPairs

FEWEST_PAIRS = 10


def require_links(views: Sequence[str], counts: Mapping[Ends, int]) -> None:
    """Every view must be tied to every other, if only through a third."""
    shared = np.zeros((len(views), len(views)), int)
    for ends, count in counts.items():
        shared[ends] = shared[ends[::-1]] = count
    labels = connected_components(shared >= FEWEST_PAIRS)[1]
    apart, names = labels != labels[0], np.array(views)
    if apart.any():
        raise InputError(
            f"{shared[apart][:, ~apart].max()} rows pair {listing(names[~apart])} with "
            f"{listing(names[apart])}, and semi-paired learning needs at least {FEWEST_PAIRS} "
            "pairs to tie the views together; check that the views share their ids"
        )


def moments_by_link(widths: Mapping[str, int], maps: Mapping[str, FeatureMap]) -> Together:
    """For every two views, by their positions, the moments of the rows that have both."""
    return Together(
        {
            (i, j): _moments_of((first, second), widths, maps)
            for (i, first), (j, second) in combinations(enumerate(widths), 2)
        }
    )


def _moments_of(
    views: tuple[str, ...], widths: Mapping[str, int], maps: Mapping[str, FeatureMap]
) -> OnViews:
    own_maps = {view: maps[view] for view in views if view in maps}
    return OnViews(JointMoments({view: widths[view] for view in views}, own_maps), views)


class Evidence:
    """Moments of the views after any maps. Two views with enough pairs between them are a link.

    Attributes
    ----------
    means, covariances : for each view, over all of its rows
    origins : for each view, the mean of its paired rows
    pairs : for each link's ends, a `Link` of plain pairs for each fold
    n_independent : how many different paired rows, or groups of them, there are
    """

    def __init__(
        self, corpus: Corpus, maps: Mapping[str, Nystroem], seed: int, n_apart: int
    ) -> None:
        self.views, self.maps, self._seed = list(corpus.views), maps, seed
        widths = {view: maps.get(view, spec).width for view, spec in corpus.views.items()}
        self.widths = list(widths.values())
        by_view = Together({view: _moments_of((view,), widths, maps) for view in widths})
        by_fold = OnPairs(ByFold(moments_by_link(widths, maps), seed, n_apart))
        found = reduce(corpus, self.views, Together({"all": by_view, "pairs": by_fold}), "Moments")

        paired = found["pairs"]
        self.n_paired, self.n_unpaired = paired.n_paired, paired.n_unpaired
        self.n_independent = len(paired.keys) if len(paired.keys) < COUNTED_KEYS else self.n_paired
        parts = paired.summary.parts
        totals = {ends: total([part[ends] for part in parts]) for ends in parts[0]}
        require_links(self.views, {ends: own.n_rows for ends, own in totals.items()})
        totals = {ends: own for ends, own in totals.items() if own.n_rows >= FEWEST_PAIRS}
        self.ends = list(totals)

        self.means = [own.mean for own in found["all"].values()]
        self.covariances = [own.covariance([len(own.mean)]) for own in found["all"].values()]
        self.origins = [self._origin(view, totals) for view in range(len(self.views))]
        self.pairs = {
            ends: self._links(ends, whole, [part[ends] for part in parts])
            for ends, whole in totals.items()
        }
        self.n_folds = len(parts)

    def features(self, view: int) -> FeatureMap:
        """The map from a view's rows to its features, measured from its origin."""
        centring = Rescale(self.origins[view], np.ones(self.widths[view]))
        name = self.views[view]
        return Chain((self.maps[name], centring)) if name in self.maps else centring

    def members(self, rows: Block) -> Array:
        """(rows, folds), with a 1 for the fold that each row is in."""
        folds = np.minimum(fold_numbers(rows.fold_keys(), self._seed), self.n_folds - 1)
        return np.eye(self.n_folds)[folds]

    def _origin(self, view: int, totals: Mapping[Ends, Moments]) -> Array:
        means, counts, varies = [], [], False
        for ends, own in totals.items():
            if view in ends:
                covariance = own.covariance([self.widths[end] for end in ends])
                varies |= bool(covariance.deviations(ends.index(view)).any())
                means.append(own.mean[covariance.span(ends.index(view))])
                counts.append(own.n_rows)
        if not varies:
            raise InputError(
                f"view {self.views[view]!r} is constant on the paired rows, so nothing can "
                "correlate with it"
            )
        return means[0] + np.average(np.subtract(means, means[0]), axis=0, weights=counts)

    def _links(self, ends: Ends, whole: Moments, parts: Sequence[Moments]) -> list[Link]:
        origin = np.concatenate([self.origins[end] for end in ends])
        # Rounding between the folds' means must not make a constant column vary.
        varies = whole.covariance([len(origin)]).deviations(0) > 0
        return [
            Link(
                part.n_rows,
                np.where(varies, part.mean if part.n_rows else origin, whole.mean) - origin,
                part.covariance([len(origin)]).matrix
                * np.outer(varies, varies)
                * (part.n_rows - 1),
            )
            for part in parts
        ]
