"""A fitted model's scores of blocks, arrays and corpora."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from mvdist.corpus.arrays import AlignedRows, ArrayCorpus
from mvdist.corpus.base import Corpus, ViewSpec
from mvdist.corpus.block import Block
from mvdist.corpus.foreign_zarr import is_zarr_array
from mvdist.corpus.inputs import view_rows
from mvdist.engine.lazy import lazy_rows
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, FeatureMap, TakeColumns, apply
from mvdist.solvers.covariance import Array


@dataclass(frozen=True)
class Scorer:
    """A model's maps for the views that one corpus has, taking its columns in its order."""

    maps: Mapping[str, FeatureMap]

    @classmethod
    def matching(
        cls, maps: Mapping[str, FeatureMap], fitted: Mapping[str, ViewSpec], corpus: Corpus
    ) -> "Scorer":
        matched = {}
        for view, own in maps.items():
            if view in corpus.views:
                order = fitted[view].order_of(corpus.views[view], view)
                matched[view] = own if order is None else Chain((TakeColumns(order), own))
        if not matched:
            raise InputError(
                f"the corpus has the views {listing(corpus.views)}, and none is among the "
                f"model's {listing(maps)}"
            )
        return cls(matched)

    @property
    def n_components(self) -> int:
        return next(iter(self.maps.values())).width

    def scores(self, view: str, block: Block) -> Array:
        present = block.present[view]
        if present.all():
            return apply(self.maps[view], block.values[view])
        scores = np.full((len(block), self.n_components), np.nan)
        scores[present] = apply(self.maps[view], block.values[view][present])
        return scores

    def of_view(self, view: str) -> Callable[[Block], Array]:
        return partial(Scorer({view: self.maps[view]}).scores, view)

    def lazy_scores(self, corpus: Corpus, view: str) -> Any:
        return lazy_rows(corpus, [view], self.of_view(view), (self.n_components,), np.float64)


def scores_like(view: str, data: Any, scorer_for: Callable[[Corpus], Scorer]) -> Any:
    """One view's scores, in the kind of container that its rows came in."""
    indexed = isinstance(data, pd.DataFrame | pd.Series)
    rows = view_rows(view, data)
    # One view needs no pairing, so its index may repeat: it only names rows in errors.
    ids = data.index.to_flat_index() if indexed else range(len(rows))
    corpus = ArrayCorpus(AlignedRows({view: rows}, ids))
    scorer = scorer_for(corpus)
    if is_dask_collection(data) or is_zarr_array(data):
        return scorer.lazy_scores(corpus, view)
    # Rows in memory are scored where they are: a query should not wait for a cluster.
    blocks: Iterator[Block] = (b for part in corpus.split([view], 1) for b in part.read({}))
    none = np.empty((0, scorer.n_components))
    scores = np.concatenate([none, *(scorer.scores(view, block) for block in blocks)])
    return pd.DataFrame(scores, index=data.index) if indexed else scores
