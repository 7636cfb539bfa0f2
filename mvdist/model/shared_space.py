"""Estimators that map each view into one shared space."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.data.labelled import index_of, unpacked
from mvdist.data.pairing import alike, ids_of
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Confounding, Projection, Rescale
from mvdist.linalg.covariance import Array, mean_pair_correlations
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.interpreting import Interpretable
from mvdist.model.row_results import row_results
from mvdist.model.score_files import write_scores
from mvdist.model.scores import Scorer, scores_like
from mvdist.reductions.combined import After
from mvdist.reductions.moments import JointMoments
from mvdist.storage.location import Location, PathLike


class SharedSpace(Interpretable):
    """Base of the methods whose fitted model is a feature map for each view.

    Attributes
    ----------
    maps_ : for each view, the map from its rows to their scores
    n_components_ : how many components there are
    correlations_ : (components,) Pearson correlations of the training scores, averaged over
        pairs of views
    cv_correlations_ : the same on held-out rows, if anything was chosen on them
    shrinkage_path_ : for each view whose ridge was tuned, the values tried, as columns of a table
    objective_ : (components,) what the method maximises, in falling order
    n_rows_, n_rows_left_out_ : how many rows had every view, and how many did not
    """

    maps_: dict[str, Chain]
    n_components_: int
    correlations_: Array
    cv_correlations_: Array
    shrinkage_path_: dict[str, dict[str, Any]]
    objective_: Array
    n_rows_: int
    n_rows_left_out_: int

    # Other fitted arrays, or dicts of them, whose last axis changes sign with the components.
    _signed: ClassVar[tuple[str, ...]] = ()

    @property
    def weights_(self) -> dict[str, Any]:
        """For each view, (columns, components), to be applied to its centred, unscaled rows.

        Named columns give a DataFrame. A kernel model has a row for each landmark instead.
        """
        check_is_fitted(self)
        weights: dict[str, Any] = {}
        for view, chain in self.maps_.items():
            projection = next(step for step in chain.steps if isinstance(step, Projection))
            columns = self.views_[view].columns if projection is chain.steps[0] else None
            weights[view] = projection.weights.copy()
            if columns:
                weights[view] = pd.DataFrame(weights[view], index=list(columns))
        return weights

    def transform(self, views: Views) -> Any:
        """Scores (rows, components) of any subset of the views; NaN where a row lacks the view.

        A list is answered with a list, in which None stands for a view not given, and a dict or
        corpus with a dict. A DataFrame gives a DataFrame on the same index. A corpus, Dask array
        or Zarr array gives Dask arrays, and reads nothing until they are computed.
        """
        check_is_fitted(self)
        if isinstance(views, Corpus):
            corpus = self._corpus(views)
            scorer = self._scorer(corpus)
            return {view: scorer.lazy_scores(corpus, view) for view in scorer.maps}
        given = self._known_views(views)
        scores = {view: self._scores(view, given) for view in given if view in self.maps_}
        is_list = isinstance(unpacked(views), list | tuple)
        return [scores.get(view) for view in self.maps_] if is_list else scores

    def fit_transform(self, views: Views, y: Any = None, *, groups: Any = None) -> Any:
        return self.fit(views, y, groups=groups).transform(views)

    def score(self, views: Views, y: Any = None) -> float:
        """The mean of `correlations(views)`."""
        return float(np.mean(self.correlations(views)))

    def correlations(self, views: Views) -> Array:
        """Each component's correlation on these rows, averaged over the pairs of views given."""
        corpus = self._corpus(views)
        scorer = self._scorer(corpus)
        if len(maps := scorer.maps) < 2:
            raise InputError(f"a correlation needs two or more views, but got only {listing(maps)}")
        joint = JointMoments(dict.fromkeys(maps, self.n_components_))
        moments = reduce(corpus, scorer.views, After(joint, scorer.scored), "Scoring")
        report_complete_rows(moments.n_rows, corpus)
        covariance = moments.covariance([self.n_components_] * len(maps))
        identity = [np.eye(self.n_components_)] * len(maps)
        return mean_pair_correlations(covariance.of_scores(identity))

    def write_scores(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write ids and scores to a `.zarr`, `.parquet` or `.csv` path.

        An earlier folder of scores is replaced; a CSV file only if `overwrite`.
        """
        corpus = self._corpus(views)
        write_scores(corpus, self._scorer(corpus), Location.of(path), overwrite)

    def _training_means(self, view: str) -> Array:
        chain = self.maps_.get(view)
        if self._confounding and view == self._confounding.confounds:
            chain = Chain(tuple(self._confounding.maps.values()))
        kept = view in getattr(self, "column_means_", {})
        if not kept and chain and isinstance(chain.steps[0], Projection):
            return chain.steps[0].mean
        return super()._training_means(view)

    def _flip(self, signs: Array) -> None:
        """Multiply each component by 1 or -1, in every view."""
        self.maps_ = {view: _flipped(chain, signs) for view, chain in self.maps_.items()}
        if self._confounding:
            parts = self._confounding.maps
            flipped = {view: _flipped(Chain((own,)), signs).steps[0] for view, own in parts.items()}
            self.confounding_ = replace(self._confounding, maps=flipped)
        for name in vars(self).keys() & {"structure_", *self._signed}:
            setattr(self, name, _times(getattr(self, name), signs))

    @property
    def _confounding(self) -> Confounding | None:
        return getattr(self, "confounding_", None)

    def _scores(self, view: str, given: Mapping[str, Any]) -> Any:
        if not self._confounding:
            return scores_like(view, given[view], self._scorer)
        needed = {name: given.get(name) for name in (view, self._confounding.confounds)}
        corpus = as_corpus(needed)
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        shape = (self.n_components_,)
        scores = row_results(needed, corpus, *self._scorer(corpus).of_view(view), shape)
        if (index := index_of(given[view])) is not None and isinstance(scores, pd.DataFrame):
            ids = ids_of(given[view], view)
            ids = index if ids is None else alike(ids, scores.index)[0]
            return scores.reindex(ids).set_axis(index)
        return scores.to_numpy() if isinstance(scores, pd.DataFrame) else scores

    def _scorer(self, corpus: Corpus) -> Scorer:
        return Scorer.matching(self.maps_, self.views_, corpus, self._confounding)


def _times(value: Any, signs: Array) -> Any:
    if isinstance(value, Mapping):
        return {name: _times(own, signs) for name, own in value.items()}
    return value * signs


def _flipped(chain: Chain, signs: Array) -> Chain:
    """The signs go into the last projection if they can, so that `weights_` shows them."""
    steps = list(chain.steps)
    for index, step in reversed(list(enumerate(steps))):
        if isinstance(step, Projection):
            steps[index] = Projection(step.mean, step.weights * signs)
            return Chain(tuple(steps))
        if not isinstance(step, Rescale):
            break
        steps[index] = Rescale(step.shift * signs, step.factors)
    return Chain((*chain.steps, Rescale(np.zeros(len(signs)), signs)))
