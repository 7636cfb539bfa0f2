"""Unpaired rows that a model can match with each other, to learn from as if they were pairs."""

from collections.abc import Collection, Sequence

import numpy as np

from mvdist.compute.neighbours import mutual_neighbours
from mvdist.compute.products import centred_products
from mvdist.features.maps import apply
from mvdist.linalg.covariance import Array
from mvdist.methods.semi_paired.evidence import Evidence
from mvdist.methods.semi_paired.links import Link, Links
from mvdist.methods.semi_paired.samples import Samples
from mvdist.reductions.pairs import count_views


class Candidates:
    """The sampled rows of each view that have no other view, without repeats.

    A held-out pair must not come back as a match. So a copy of a paired row is no candidate, and a
    row in a group sits out with that group's fold.
    """

    def __init__(self, evidence: Evidence, samples: Samples) -> None:
        self._ends = evidence.ends
        self._features, self._folds = [], []
        for view, name in enumerate(evidence.views):
            rows = samples.of_view[view]
            digests = rows.digest(name)
            paired = [own.digest(name) for ends, own in samples.of_link.items() if view in ends]
            taken = np.concatenate([digests[count_views(rows) > 1], *paired])
            distinct, first = np.unique(digests, return_index=True)
            rows = rows.take(first[~np.isin(distinct, taken)])
            grouped = np.zeros(len(rows), bool) if rows.groups is None else rows.groups != ""
            self._features.append(apply(evidence.features(view), rows.values[name]))
            self._folds.append(np.where(grouped, evidence.members(rows).argmax(axis=1), -1))

    def matches(self, weights: Sequence[Array], left_out: Collection[int]) -> Links:
        """For each link, the mutual nearest neighbours among the scores that the weights give."""
        free = [np.flatnonzero(~np.isin(folds, list(left_out))) for folds in self._folds]
        scores = [(rows @ weights[view])[free[view]] for view, rows in enumerate(self._features)]
        links = {}
        for i, j in self._ends:
            first, second = mutual_neighbours(scores[i], scores[j])
            rows = self._features[i][free[i][first]], self._features[j][free[j][second]]
            links[i, j] = Link.of(centred_products(rows))
        return links
