"""A fitted model's scores of blocks, arrays and corpora."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.foreign_zarr import is_zarr_array
from mvdist.data.inputs import view_rows
from mvdist.data.labelled import index_of, refuse_codes
from mvdist.engine.lazy import lazy_rows
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Confounding, FeatureMap, TakeColumns, apply
from mvdist.linalg.covariance import Array


@dataclass(frozen=True)
class Scorer:
    """A model's maps for the views that one corpus has, taking its columns in its order."""

    maps: Mapping[str, FeatureMap]
    confounding: Confounding | None = None

    @classmethod
    def matching(
        cls,
        maps: Mapping[str, FeatureMap],
        fitted: Mapping[str, ViewSpec],
        corpus: Corpus,
        confounding: Confounding | None = None,
    ) -> "Scorer":
        def in_order(view: str, own: FeatureMap) -> FeatureMap:
            order = fitted[view].order_of(corpus.views[view], view)
            return own if order is None else Chain((TakeColumns(order), own))

        matched = {view: in_order(view, own) for view, own in maps.items() if view in corpus.views}
        if not matched:
            raise InputError(
                f"the corpus has the views {listing(corpus.views)}, and none is among the "
                f"model's {listing(maps)}"
            )
        if confounding is None:
            return cls(matched)
        name = confounding.confounds
        if name not in corpus.views:
            raise InputError(f"the model removes confounds, so it needs the view {name!r} too")
        parts = {view: in_order(name, confounding.maps[view]) for view in matched}
        return cls(matched, Confounding(name, parts))

    @property
    def n_components(self) -> int:
        return next(iter(self.maps.values())).width

    @property
    def views(self) -> list[str]:
        """Those that a block must hold."""
        return [*self.maps, *([self.confounding.confounds] if self.confounding else [])]

    def only(self, views: Collection[str]) -> "Scorer":
        return replace(self, maps={view: self.maps[view] for view in views})

    def scores(self, view: str, block: Block) -> Array:
        """NaN where a row lacks the view or the confounds."""
        scores = _mapped(self.maps[view], view, block)
        if self.confounding:
            scores -= _mapped(self.confounding.maps[view], self.confounding.confounds, block)
        return scores

    def scored(self, block: Block) -> Block:
        """The block with each view's scores for its values."""
        values = {view: self.scores(view, block) for view in self.maps}
        adjusted = block.present[self.confounding.confounds] if self.confounding else True
        present = {view: block.present[view] & adjusted for view in self.maps}
        return replace(block, values=values, present=present, digests={})

    def of_view(self, view: str) -> tuple[list[str], Callable[[Block], Array]]:
        """The views that this one's scores are read from, and the function of a block of them."""
        alone = self.only([view])
        return alone.views, partial(alone.scores, view)

    def lazy_scores(self, corpus: Corpus, view: str) -> Any:
        return lazy_rows(corpus, *self.of_view(view), (self.n_components,), np.float64)


def _mapped(feature_map: FeatureMap, view: str, block: Block) -> Array:
    present = block.present[view]
    if present.all():
        return apply(feature_map, block.values[view])
    scores = np.full((len(block), feature_map.width), np.nan)
    scores[present] = apply(feature_map, block.values[view][present])
    return scores


def scores_like(view: str, data: Any, scorer_for: Callable[[Corpus], Scorer]) -> Any:
    """One view's scores, in the kind of container that its rows came in."""
    index, rows = index_of(data), view_rows(view, data)
    refuse_codes(view, data, rows)
    # One view needs no pairing, so its index may repeat: it only names rows in errors.
    ids = range(len(rows)) if index is None else index.to_flat_index()
    corpus = ArrayCorpus(AlignedRows({view: rows}, ids))
    scorer = scorer_for(corpus)
    if index is None and (corpus.is_lazy or is_zarr_array(data)):
        return scorer.lazy_scores(corpus, view)
    # Rows in memory are scored where they are: a query should not wait for a cluster.
    blocks = corpus.local_blocks([view])
    none = np.empty((0, scorer.n_components))
    scores = np.concatenate([none, *(scorer.scores(view, block) for block in blocks)])
    return scores if index is None else pd.DataFrame(scores, index=index)
