"""The base of the estimators that map each view into one shared space."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.data.labelled import index_of, unpacked
from mvdist.data.pairing import alike, ids_of
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import SummarySource
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Projection
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.dependent_rows import fit_with_valid_folds
from mvdist.model.embedding import Embedding
from mvdist.model.files import SavedModel
from mvdist.model.interpreting import Interpretable
from mvdist.model.parameters import one_of
from mvdist.model.partial_rows import fit_with_found_patterns
from mvdist.model.prediction import ViewPredictor, target_view, with_sample_covariances
from mvdist.model.residuals import regress_out_confounds
from mvdist.model.review.reviewing import reviewed, with_refits_done, with_review_sample
from mvdist.model.row_results import row_results
from mvdist.model.score_files import write_scores
from mvdist.model.scores import scores_like
from mvdist.model.tags import Tags
from mvdist.model.vector_files import space_for_vectors, vectors_like, write_vectors
from mvdist.reductions.combined import After
from mvdist.reductions.moments import JointMoments
from mvdist.storage.location import Location, PathLike

if TYPE_CHECKING:
    from mvdist.fitting.declared import Declaration


class SharedSpace(Interpretable):
    """Base of the methods whose fitted model is an `Embedding`: a map to scores for each view.

    Attributes
    ----------
    n_components_ : int
        How many components the fit kept.
    correlations_ : array (components,)
        Pearson correlations of the training scores, averaged over the `linked_pairs_`.
    cv_correlations_ : array (components,)
        The same on held-out rows. It exists only if something was chosen on them.
    more_would_hold_ : bool
        Whether the next component would help on held-out rows too. It exists only if their number
        was given and the fit held rows out.
    prediction_ridge_ : dict
        For each view, the ridge with which `predict` gives it. It exists only if one is needed.
    objective_ : array (components,)
        What the method maximises.
    maps_ : dict
        For each view, the map from its rows to their scores.
    shrinkage_path_ : dict
        For each view whose ridge was tuned, the values tried, as the columns of a table.
    """

    tags = Tags(confounds="rows", predicts_views=True)
    fitted_type: ClassVar[type[Embedding]] = Embedding

    maps_: dict[str, Chain]
    cv_correlations_: Array
    shrinkage_path_: dict[str, dict[str, Any]]
    objective_: Array

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass may fit something else than its parent declares, so this is never inherited.
        if cls.tags.declares_problem != (declares := "resampling_problem" in vars(cls)):
            cls.tags = replace(cls.tags, declares_problem=declares)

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

    @property
    def metric_(self) -> str:
        """What to search the vectors of `embed` by: "cosine", "euclidean" or "hamming"."""
        return self.fitted_.search_space.metric

    def transform(self, views: Views) -> Any:
        """Map rows into the shared space.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them. In a list, None
            stands for a view that is not given.

        Returns
        -------
        list or dict
            Each view's scores (rows, components), with NaN where a row lacks the view. A list is
            answered with a list, and a dict or corpus with a dict. A DataFrame gives a DataFrame
            on the same index. A corpus, Dask array or Zarr array gives Dask arrays, and nothing
            is read until they are computed.
        """
        check_is_fitted(self)
        if isinstance(views, Corpus):
            corpus = self._new_corpus(views)
            scorer = self.fitted_.scorer(corpus)
            return {view: scorer.lazy_scores(corpus, view) for view in scorer.maps}
        given = self.fitted_.views_by_name(views)
        scores = {view: self._scores(view, given) for view in given if view in self.maps_}
        is_list = isinstance(unpacked(views), list | tuple)
        return [scores.get(view) for view in self.maps_] if is_list else scores

    def embed(self, views: Views) -> Any:
        """Give the vectors that `match` searches, for an index such as FAISS or pgvector.

        They are the scores, with more weight on the strong components. Search them by `metric_`.
        For "cosine" they have unit length, so an inner product serves.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them. In a list, None
            stands for a view that is not given.

        Returns
        -------
        list or dict
            Each view's float32 vectors (rows, components), with NaN where a row lacks the view, in
            the containers that `transform` gives. Binary codes are uint8 (rows, bits / 8), and
            every row must have the view.
        """
        space, scores = space_for_vectors(self.fitted_), self.transform(views)
        is_list = isinstance(scores, list)
        vectors = {
            view: None if values is None else vectors_like(space, view, values)
            for view, values in (
                zip(self.maps_, scores, strict=True) if is_list else scores.items()
            )
        }
        return list(vectors.values()) if is_list else vectors

    def fit_transform(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> Any:
        """Fit the model, and map the training rows into the shared space.

        Parameters
        ----------
        views : Corpus, list or dict
            A corpus, or an array or DataFrame (rows, columns) for each view.
        y, groups : array (rows,) or Series, optional
            Labels, and the groups that validation keeps together.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        list or dict
            Each view's scores (rows, components), in the containers that `transform` gives.
        """
        return self.fit(views, y, groups=groups, ordered=ordered).transform(views)

    @available_if(lambda estimator: estimator.tags.predicts_views)
    def predict(self, views: Views, target: str | None = None) -> Any:
        """Predict one view's columns from all of the other views that each row has.

        The target's scores are regressed on the others', and its columns on its scores. For `CCA`
        that is reduced-rank regression. With under ten rows for each column, held-out rows choose
        a ridge for it. With confounds, the prediction is for their mean values. If the target is
        preprocessed, it is in the units that those steps give.

        Parameters
        ----------
        views : Corpus, list or dict
            The views to predict from, with the confounds if the model has them.
        target : str, optional
            The view to predict. It can be left out if only one view is not given.

        Returns
        -------
        array (rows, columns)
            A DataFrame by id for DataFrames, and a Dask array for a corpus, Dask array or Zarr
            array.
        """
        corpus = self._new_corpus(views)
        target = target_view(self.fitted_, corpus, target)
        predictor = ViewPredictor.of(self.fitted_, self.fitted_.scorer(corpus), target)
        result = row_results(views, corpus, predictor.scorer.views, predictor, predictor.mean.shape)
        spec = self.views_[str(target)]
        if isinstance(result, pd.DataFrame) and spec.columns:
            result.columns = list(spec.column_names)
        return result

    def score(self, views: Views, y: Any = None) -> float:
        """Return the mean of `correlations(views)`, as scikit-learn's searches need it.

        Parameters
        ----------
        views : Corpus, list or dict
            Two or more of the fitted views, with the confounds if the model has them.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(np.mean(self.correlations(views)))

    def correlations(self, views: Views) -> Array:
        """Correlate the views' scores on these rows, in one pass.

        Parameters
        ----------
        views : Corpus, list or dict
            Two or more of the fitted views, with the confounds if the model has them. Rows that
            lack one of those given are left out, with a warning.

        Returns
        -------
        array (components,)
            Pearson correlations, averaged over the `linked_pairs_` among these views, or over
            every pair if no two of them are linked.
        """
        corpus = self._new_corpus(views)
        scorer = self.fitted_.scorer(corpus)
        if len(maps := scorer.maps) < 2:
            raise InputError(f"a correlation needs two or more views, but got only {listing(maps)}")
        joint = JointMoments(dict.fromkeys(maps, self.n_components_))
        moments = reduce(corpus, scorer.views, After(joint, scorer.scored), "Scoring")
        report_complete_rows(moments.n_rows, corpus)
        place = {view: position for position, view in enumerate(maps)}
        pairs = [(place[a], place[b]) for a, b in self.linked_pairs_ if a in place and b in place]
        return moments.covariance([self.n_components_] * len(maps)).correlations(pairs=pairs)

    def write_scores(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write each row's id and scores.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.
        path : str or Path
            Ends in `.zarr`, `.parquet` or `.csv`. An earlier folder of scores is replaced.
        overwrite : bool
            Whether an existing CSV file may be replaced.
        """
        corpus = self._new_corpus(views)
        write_scores(corpus, self.fitted_.scorer(corpus), Location.of(path), overwrite)

    def write_vectors(self, views: Views, path: PathLike) -> dict[str, str]:
        """Have the workers write each row's id, and its vectors from `embed`, as Parquet.

        Each view is one list column, which is null where a row lacks the view.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.
        path : str or Path
            Ends in `.parquet`. An earlier folder of vectors is replaced.

        Returns
        -------
        dict
            The files' metadata: the `metric`, and the `model_version`. That is the model's number
            in the registry that it was loaded from, or else a hash of its weights.
        """
        return write_vectors(self._new_corpus(views), self.fitted_, Location.of(path))

    def resampling_problem(self, passes: PassRunner) -> "Declaration | None":
        """Declare what the fit solves, so that tests and intervals need not refit the estimator.

        It is optional, and counts only in the class that defines it. A subclass whose fit is its
        parent's can say `resampling_problem = Parent.resampling_problem`.

        Parameters
        ----------
        passes : PassRunner
            Has the views' shapes and the name of any confounds. No row need be read.

        Returns
        -------
        RidgeDeclaration, SparseDeclaration or None
            From `mvdist.fitting.declared`. With None the estimator is refitted.
        """
        return None

    def saved(self) -> SavedModel:
        """Return what a model file holds, which includes `held_out_`.

        Returns
        -------
        SavedModel
            The method's name, the parameters and the fitted attributes.
        """
        self.fitted_ = with_refits_done(self.fitted_)
        return super().saved()

    def _runner(self, source: SummarySource) -> PassRunner:
        return with_review_sample(super()._runner(source), self.tags)

    def _reviewed(self, fitted: Embedding, passes: PassRunner) -> Embedding:
        # A copy, so that a review which fails leaves this estimator as it was.
        model = copy(self)
        model.fitted_ = fitted
        return reviewed(model, passes)

    def uses_partial_rows(self, passes: PassRunner) -> bool:
        """Say whether a fit to these rows would also learn from those that lack a view.

        The parameter `partial_rows` decides, or else the tags. "auto" is true if some rows are
        known to have two views but not all, so that complete rows keep their faster route.

        Parameters
        ----------
        passes : PassRunner
            Has the training rows. None is read.

        Returns
        -------
        bool
        """
        given = getattr(self, "partial_rows", self.tags.partial_rows or self.tags.needs_labels)
        if (chosen := one_of(True, False, "auto")("partial_rows", given)) is not None:
            return bool(chosen)
        views = passes.views.keys()
        return len(views) > 2 and any(
            2 <= len(views & pattern) < len(views)
            for pattern in passes.source.presence_patterns()
            if passes.confounds is None or passes.confounds in pattern
        )

    def _fit_model(self, passes: PassRunner) -> Embedding:
        is_open = getattr(self, "partial_rows", None) == "auto" and len(passes.views) > 2
        # Rows that grow are stored, with their patterns, or are batches that may have any.
        if is_open and not passes.grows and not self.uses_partial_rows(passes):
            return fit_with_found_patterns(self._fit_embedding, self.uses_partial_rows, passes)
        return self._fit_embedding(passes)

    def _fit_embedding(self, passes: PassRunner) -> Embedding:
        def fit(rows: PassRunner, count: int | None) -> Embedding:
            if count and self.get_params().get("n_components") == "auto":
                return clone(self).set_params(n_components=count)._fit_confounded(rows)
            return self._fit_confounded(rows)

        embedding = fit_with_valid_folds(fit, passes, bool(self.tags.confounds))
        if embedding.score_covariance is None and passes.notes:
            return with_sample_covariances(embedding, passes.notes.sample)
        return embedding

    def _fit_confounded(self, passes: PassRunner) -> Embedding:
        """Call `_fit`, with any confounds taken out in the way that the tags ask for."""
        if passes.confounds and self.tags.confounds == "rows":
            settings = self._settings(passes)
            residuals, confounding = regress_out_confounds(passes)
            # Residuals depend on each other across folds, which would flatter held-out rows.
            embedding = self._fit(residuals, settings)
            embedding = replace(embedding, confounding=confounding, cv_correlations=None)
        else:
            embedding = super()._fit_model(passes)
        if embedding.confounds != passes.confounds:
            raise InputError(
                f"{type(self).__name__}._fit returned no `confounding`, so its scores would keep "
                "the confounds; add `FoldMoments.confounding`, or use Tags(confounds='rows')"
            )
        return embedding

    def _scores(self, view: str, given: Mapping[str, Any]) -> Any:
        """Return one view's scores, in the kind of container that its rows came in."""
        fitted = self.fitted_
        if not fitted.confounds:
            takes_missing_cells = view in (fitted.missing_cell_views or ())
            return scores_like(view, given[view], fitted.scorer, takes_missing_cells)
        needed = {name: given.get(name) for name in (view, fitted.confounds)}
        corpus = fitted.with_missing_cells(as_corpus(needed))
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        shape = (self.n_components_,)
        read, of_block = fitted.scorer(corpus).of_view(view)
        scores = row_results(needed, corpus, read, of_block, shape)
        if (index := index_of(given[view])) is not None and isinstance(scores, pd.DataFrame):
            ids = ids_of(given[view], view)
            ids = index if ids is None else alike(ids, scores.index)[0]
            return scores.reindex(ids).set_axis(index)
        return scores.to_numpy() if isinstance(scores, pd.DataFrame) else scores
