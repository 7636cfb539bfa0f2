"""Base of the correlation methods whose scores are linear in the columns."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Array
from mvdist.model.accumulating import Accumulating
from mvdist.model.row_results import row_results
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace


class LinearSpace(Accumulating, SharedSpace):
    """Its estimators have `predict` and `partial_fit`.

    Attributes
    ----------
    route_ : "covariance", "rows" or "subspace"
    score_covariance_ : between all the training scores, the first view's coming first
    column_covariances_ : for each view, (columns, components), between its columns and its scores
    """

    score_covariance_: Array
    column_covariances_: dict[str, Array]

    _centres_columns = True

    def predict(self, views: Views, target: str | None = None) -> Any:
        """The `target` view's columns, from all of the other views that each row has.

        The target's scores are regressed on the others', and its columns on its scores. For `CCA`
        that is reduced-rank regression. `target` can be left out if only one view is not given.
        Arrays give an array and DataFrames a DataFrame by id. A corpus, Dask array or Zarr array
        gives a Dask array. With confounds, the prediction is for their mean values.
        """
        check_is_fitted(self)
        if not hasattr(self, "score_covariance_"):
            raise InputError("predict needs a fit to complete rows, without partial_rows")
        corpus = self._corpus(views)
        absent = [view for view in self.maps_ if view not in corpus.views]
        target = absent[0] if target is None and len(absent) == 1 else target
        if not (isinstance(target, str) and target in self.maps_):
            raise InputError(f"target must name one of the views {listing(self.maps_)}")
        scorer = self._scorer(corpus)
        if not (scorer := scorer.only([view for view in scorer.maps if view != target])).maps:
            raise InputError(f"predicting {target!r} needs another view")
        places = np.arange(len(self.score_covariance_)).reshape(len(self.maps_), -1)
        spans = dict(zip(self.maps_, places, strict=True))
        own = self.score_covariance_[np.ix_(spans[target], spans[target])]
        patterns = Regression.of(own, self.column_covariances_[target].T).slopes
        mean = self.maps_[target].steps[0].mean  # type: ignore[attr-defined]
        of_block = partial(_predict, scorer, self.score_covariance_, spans, target, patterns, mean)
        result = row_results(views, corpus, scorer.views, of_block, (len(mean),))
        if isinstance(result, pd.DataFrame) and self.views_[target].columns:
            result.columns = list(self.views_[target].column_names)
        return result

    def _flip(self, signs: Array) -> None:
        super()._flip(signs)
        if hasattr(self, "score_covariance_"):
            every, columns = np.tile(signs, len(self.maps_)), self.column_covariances_
            self.score_covariance_ = self.score_covariance_ * np.outer(every, every)
            self.column_covariances_ = {view: own * signs for view, own in columns.items()}


def _predict(
    scorer: Scorer,
    covariance: Array,
    spans: Mapping[str, NDArray[np.intp]],
    target: str,
    patterns: Array,
    mean: Array,
    block: Block,
) -> Array:
    scores = np.hstack([scorer.scores(view, block) for view in scorer.maps])
    places = np.concatenate([spans[view] for view in scorer.maps])
    expected = np.full((len(block), len(spans[target])), np.nan)
    kinds, kind_of_row = np.unique(~np.isnan(scores), axis=0, return_inverse=True)
    for index, known in enumerate(kinds):
        if known.any():
            given, rows = places[known], kind_of_row.ravel() == index
            within, between = (
                covariance[np.ix_(given, given)],
                covariance[np.ix_(given, spans[target])],
            )
            expected[rows] = scores[rows][:, known] @ Regression.of(within, between).slopes
    return mean + expected @ patterns
