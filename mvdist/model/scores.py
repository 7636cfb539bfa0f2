"""A fitted model's scores of blocks, arrays and corpora."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Mask, Matrix, dense
from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.foreign_zarr import is_zarr_array
from mvdist.data.inputs import view_rows
from mvdist.data.labelled import index_of, refuse_codes
from mvdist.engine.lazy import lazy_rows
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Confounding, FeatureMap, TakeColumns, apply
from mvdist.features.preprocessing import Preprocessing


@dataclass(frozen=True)
class Scorer:
    """A model's maps for the views that one corpus has, taking its columns in its order.

    It takes blocks as they were measured, and applies any `preprocessing` itself.
    """

    maps: Mapping[str, FeatureMap]
    confounding: Confounding | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)

    @classmethod
    def matching(
        cls,
        maps: Mapping[str, FeatureMap],
        fitted: Mapping[str, ViewSpec],
        corpus: Corpus,
        confounding: Confounding | None = None,
    ) -> "Scorer":
        def in_order(view: str, feature_map: FeatureMap) -> FeatureMap:
            order = fitted[view].order_of(corpus.views[view], view)
            return feature_map if order is None else Chain((TakeColumns(order), feature_map))

        matched = {view: in_order(view, maps[view]) for view in maps if view in corpus.views}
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

        def to_given_order(view: str, part: FeatureMap) -> FeatureMap:
            order = fitted[view].order_of(corpus.views[view], view)
            return part if order is None else Chain((part, TakeColumns(np.argsort(order))))

        in_scores = {
            v: in_order(name, part) for v, part in confounding.maps.items() if v in matched
        }
        in_columns = {
            view: to_given_order(view, in_order(name, part))
            for view, part in confounding.column_maps.items()
            if view in matched
        }
        return cls(matched, Confounding(name, in_scores, in_columns))

    @property
    def n_components(self) -> int:
        return next(iter(self.maps.values())).width

    @property
    def views(self) -> list[str]:
        """Those that a block must hold."""
        return [*self.maps, *([self.confounding.confounds] if self.confounding else [])]

    def only(self, views: Collection[str]) -> "Scorer":
        return replace(self, maps={view: self.maps[view] for view in views})

    def without_preprocessing(self) -> "Scorer":
        """Return the scorer of blocks that have been through `preprocessing` already."""
        return replace(self, preprocessing=Preprocessing())

    def scores(self, view: str, block: Block) -> Array:
        """NaN where a row lacks the view or the confounds."""
        return self.preprocessing.by_slices(partial(self._scores, view), block)

    def _scores(self, view: str, block: Block) -> Array:
        values, present = self.preprocessing.values(view, block), block.present[view]
        if not self.confounding:
            return _mapped(self.maps[view], values, present)
        name = self.confounding.confounds
        confounds, present = block.values[name], present & block.present[name]
        if in_columns := self.confounding.column_maps.get(view):
            values = dense(values) - _mapped(in_columns, confounds, present)
        scores = _mapped(self.maps[view], values, present)
        if in_scores := self.confounding.maps.get(view):
            scores -= _mapped(in_scores, confounds, present)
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


def _mapped(feature_map: FeatureMap, values: Matrix, present: Mask) -> Array:
    if present.all():
        return apply(feature_map, values)
    scores = np.full((len(present), feature_map.width), np.nan)
    scores[present] = apply(feature_map, values[present])
    return scores


def scores_like(
    view: str, data: Any, scorer_for: Callable[[Corpus], Scorer], missing_cells: bool
) -> Any:
    """One view's scores, in the kind of container that its rows came in.

    `missing_cells` says whether the model takes those in this view.
    """
    index, rows = index_of(data), view_rows(view, data)
    refuse_codes(view, data, rows)
    # One view needs no pairing, so its index may repeat: it only names rows in errors.
    ids = range(len(rows)) if index is None else index.to_flat_index()
    corpus = ArrayCorpus(
        AlignedRows({view: rows.with_missing_cells() if missing_cells else rows}, ids)
    )
    scorer = scorer_for(corpus)
    if index is None and (corpus.is_lazy or is_zarr_array(data)):
        return scorer.lazy_scores(corpus, view)
    # Rows in memory are scored where they are: a query should not wait for a cluster.
    blocks = corpus.local_blocks([view])
    none = np.empty((0, scorer.n_components))
    scores = np.concatenate([none, *(scorer.scores(view, block) for block in blocks)])
    return scores if index is None else pd.DataFrame(scores, index=index)
