"""The labelled rows of one fit: their classes, a sample of them, and a count of the passes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block, Mask
from mvdist.data.hashing import scramble
from mvdist.data.rows import as_matrix
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import dense
from mvdist.fitting.kernel_maps import stays_sparse
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.methods.svm.held_out_ridge import HeldOut, held_out_ridge
from mvdist.methods.svm.labelled_rows import ClassSample, Usable
from mvdist.reductions.classes import Counts
from mvdist.reductions.folds import N_FOLDS

SAMPLE_ROWS = 10_000
MOST_CLASSES = 1000
_SAMPLE_BYTES = 2**27
# However rare a class is, it gets this much of an equal share of the sample and the landmarks.
_LEAST_SHARE = 0.25

ClassWeight = str | dict[str, float] | None


class Labelled:
    """The sample is drawn when it is first needed.

    Attributes
    ----------
    views : those that show two or more classes; no other can be learnt from
    counts : (classes, views), the rows that have each
    class_weights : what each class's rows count for
    """

    def __init__(
        self, corpus: Corpus, counts: Counts, weight: ClassWeight, n_landmarks: int, seed: int
    ) -> None:
        if len(counts) > MOST_CLASSES:
            raise InputError(
                f"the labels have {len(counts):,} classes, and a kernel classifier takes at most "
                f"{MOST_CLASSES:,}; check that they are not ids or measurements"
            )
        table = np.array(list(counts.values()))
        telling = _telling_views(list(corpus.views), list(counts), table[:, :-1])
        self.corpus, self.seed, self._n_landmarks = corpus, seed, n_landmarks
        self.views = [view for view, tells in zip(corpus.views, telling, strict=True) if tells]
        self.usable = Usable(tuple(counts), tuple(self.views))
        self.counts, self.n_rows = table[:, :-1][:, telling], int(table[:, -1].sum())
        self.class_weights = _class_weights(weight, list(counts), table[:, -1])
        self.n_passes = 1

    @property
    def shown(self) -> dict[str, Mask]:
        return dict(zip(self.views, self.counts.T > 0, strict=True))

    @property
    def positives(self) -> range:
        """The classes that each get an SVM against the rest."""
        return range(int(len(self.counts) == 2), len(self.counts))

    def reduce(self, reduction: Any, title: str) -> Any:
        self.n_passes += 1
        return reduce(self.corpus, list(self.corpus.views), reduction, title)

    @cached_property
    def room(self) -> tuple[int, int]:
        """How many rows the client may hold, and the bytes of each."""
        specs = self.corpus.views.values()
        row_bytes = sum(8 * spec.width for spec in specs if not stays_sparse(spec))
        row_bytes += int(self.corpus.row_bytes) * any(map(stays_sparse, specs))
        size = max(SAMPLE_ROWS, 4 * self._n_landmarks)
        while size * row_bytes > _SAMPLE_BYTES and size > 4 * self._n_landmarks:
            size //= 2
        return size, row_bytes

    @cached_property
    def sampling(self) -> ClassSample:
        size, row_bytes = self.room
        of_view = self.counts.sum(axis=0)
        quotas = size * np.maximum(of_view / self.n_rows, 1 / len(self.views))
        rates = np.minimum(1, quotas * _shares(self.counts) * reciprocal(self.counts) + 1e-12)
        n_bytes = min(int(np.sum(rates * self.counts)), 2 * size, self.n_rows) * row_bytes
        return ClassSample(self.usable, rates, self.seed, n_bytes)

    @property
    def sample_is_whole(self) -> bool:
        return bool((self.sampling.rates[self.counts > 0] == 1).all())

    @cached_property
    def sample(self) -> Block:
        require_local_memory(4 * self.sampling.summary_bytes)
        rows = self.reduce(self.sampling, "Sampling").rows
        values = {
            view: as_matrix(own)
            if stays_sparse(self.corpus.views[view])
            else np.ascontiguousarray(dense(own))
            for view, own in rows.values.items()
        }
        return replace(rows, values=values).with_digests()

    def having(self, views: Sequence[str]) -> Block:
        """The sampled rows with all these views. Each class has its share of any first few."""
        rows = self.sample.take(np.all([self.sample.present[view] for view in views], axis=0))
        codes = self.usable.codes(rows)
        shares = _shares(self.counts[:, self.views.index(views[0])])
        turns = np.zeros(len(rows))
        for code in np.unique(codes):
            turns[codes == code] = np.arange(np.sum(codes == code)) / shares[code]
        return rows.take(np.argsort(turns, kind="stable"))

    def held_out(self, features: Array, rows: Block, view: str | None = None) -> HeldOut:
        """Judge the features of these sampled rows, which are those of `view` or of all views."""
        return held_out_ridge(features, self.usable.codes(rows), self._folds(rows, view))

    def _folds(self, rows: Block, view: str | None) -> NDArray[np.intp]:
        """Of even size. Groups, and rows that repeat in the view, stay together."""
        if view is not None:
            rows = replace(rows, present={view: rows.present[view]})
        keys = scramble(rows.fold_keys(), self.seed)
        return np.unique(keys, return_inverse=True)[1] % N_FOLDS


def _shares(counts: Array) -> Array:
    return np.maximum(counts / counts.sum(axis=0), _LEAST_SHARE / len(counts))


def _telling_views(views: list[str], classes: list[Any], counts: Array) -> Mask:
    telling = np.count_nonzero(counts, axis=0) > 1
    if not telling.any():
        raise InputError(
            f"none of the views {listing(views)} has labelled rows of two or more classes, so "
            "they cannot tell classes apart"
        )
    for view, tells, own in zip(views, telling, counts.T, strict=True):
        if not tells:
            warn(f"view {view!r} is not used: it has labelled rows of fewer than two classes")
        elif unseen := [label for label, count in zip(classes, own, strict=True) if not count]:
            warn(f"view {view!r} has no row of {listing(unseen)}, so it has no say on those")
    if lost := [label for label, own in zip(classes, counts, strict=True) if not own @ telling]:
        raise InputError(
            f"the classes {listing(lost)} have only views that show no other class, so they "
            "cannot be told from the rest; leave their rows out, or give them another view"
        )
    return telling


def label_text(label: Any) -> str:
    """The same for 1, 1.0, True and "1"."""
    return {"True": "1", "False": "0"}.get(str(label), str(label).removesuffix(".0"))


def _class_weights(weight: ClassWeight, classes: list[Any], counts: Array) -> Array:
    if isinstance(weight, str):
        weights = counts ** (-1 if weight == "balanced" else -0.5)
        return weights / np.average(weights, weights=counts)
    given = weight or {}
    if unknown := given.keys() - set(map(label_text, classes)):
        raise InputError(
            f"class_weight names {listing(sorted(unknown))}, but the classes are {listing(classes)}"
        )
    return np.array([given.get(label_text(label), 1.0) for label in classes])
