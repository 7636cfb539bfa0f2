"""Cross-view accuracy: whether a row's nearest row of another view has its label."""

from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from mvdist.compute.neighbours import cosines
from mvdist.data.hashing import hash_names
from mvdist.errors import InputError
from mvdist.features.maps import apply
from mvdist.linalg.covariance import Array
from mvdist.methods.semi_paired.evidence import Evidence
from mvdist.methods.semi_paired.samples import Samples
from mvdist.reductions.pairs import count_views

_FEWEST_ROWS = 20


class LabelledRows:
    """A sample of each view's labelled rows. No fit sees a label, so any of them can judge it."""

    def __init__(self, evidence: Evidence, samples: Samples) -> None:
        self._features, self._ids, self._folds, labels = [], [], [], []
        for view, name in enumerate(evidence.views):
            rows = samples.labelled[view]
            folds = evidence.members(rows).argmax(axis=1)
            self._features.append(apply(evidence.features(view), rows.values[name]))
            self._ids.append(hash_names(rows.ids))
            self._folds.append(np.where(count_views(rows) > 1, folds, -1))
            labels.append(np.asarray(rows.labels))
        codes, classes = pd.factorize(np.concatenate(labels))
        self._labels = np.split(codes, np.cumsum(list(map(len, labels)))[:-1])
        self._ways = [
            (i, j)
            for i, j in permutations(range(len(labels)), 2)
            if min(len(labels[i]), len(labels[j])) >= _FEWEST_ROWS
        ]
        self.n_rows = len(codes)
        # Measurements and ids are no classes.
        if not (self._ways and 1 < len(classes) <= len(codes) / 4):
            raise InputError(
                "judge='accuracy' needs two or more classes of several rows each, and two views "
                f"with {_FEWEST_ROWS} labelled rows"
            )
        self.classes = list(classes)

    def accuracy(self, weights: Sequence[Array], held_out: Collection[int]) -> float:
        """Queries are the unpaired rows and the pairs of these folds. None may find itself."""
        scores = [rows @ own for rows, own in zip(self._features, weights, strict=True)]
        shares = []
        for i, j in self._ways:
            queries = np.isin(self._folds[i], [-1, *held_out])
            similarities = cosines(scores[i][queries], scores[j])
            similarities[self._ids[i][queries, None] == self._ids[j]] = -np.inf
            right = self._labels[j][similarities.argmax(axis=1)] == self._labels[i][queries]
            shares.append(right.sum() / max(1, len(right)))
        return float(np.mean(shares))
