"""Partial least squares regression of one view on the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.linalg.confounds import Regression
from mvdist.methods.sparse.held_out_errors import score_moments
from mvdist.methods.sparse.keep import TO_CHOOSE
from mvdist.methods.sparse.target_fit import TargetSettings, fit_target
from mvdist.methods.sparse.view_groups import GroupCovariances
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, per_view, true_or_false
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class PLS(SharedSpace):
    """Partial least squares regression of one view, the target, on all the others.

    Each component is the score of the predictors' columns that covaries most with the target, among
    those that are uncorrelated with the earlier scores. The target is regressed on these scores.
    The predictions are those of scikit-learn's `PLSRegression` for the predictors side by side, and
    the predictors' scores from `transform` add up to its scores. Narrow views take one pass, the
    choices on held-out rows included. Wide views take the routes of `SparseCCA`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        How many components to keep. "auto" adds them, up to 100, while they clearly lower the
        held-out squared error, or takes as many as a list in `keep` has counts.
    target : str, optional
        The name of the view to predict. By default it is the last.
    scale : bool, or one for each view, default=True
        Whether to standardise the columns.
    keep : int or "auto", or one for each view, optional
        How many columns each component selects. One value is for each predictor, and "auto" is
        chosen on held-out rows. In a list or dict, a view may have a list with a count for each
        component, or None to keep all its columns.
    tol : float, default=1e-10
        A component is done when a cycle moves no weights this far.
    max_iter : int, default=2000
        The most cycles for a component, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scores
        then need it too.
    random_state : int, default=0
        Seeds the folds and the start.

    Attributes
    ----------
    predictors_ : list of str
        The names of the views to predict from.
    target_ : str
        The name of the view to predict.
    cv_r2_ : array (components,)
        If anything was chosen, the share of the scaled target's variance that the first so many
        components explain on held-out rows.
    selected_, keep_ : dict
        For each view and component, the columns that it selects, largest weight first, and how many
        it was to keep.
    objective_ : array (components,)
        The covariance between the predictors' score and the target's, in the order found.
    route_ : {"covariance", "cross-covariance", "passes"}
        Which covariances were kept as matrices: all, those between the views, or none.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> PLS(2).fit([exercise, body]).predict(exercise[:1]).round(1)
    array([[180.3,  35.6,  56.1]])
    """

    tags = Tags(
        confounds="summaries",
        wide_views=True,
        predicts_views=True,
        column_moments=True,
    )

    predictors_: list[str]
    target_: str
    target_slopes_: dict[str, Array]

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target: str | None = None,
        scale: PerView[bool] = True,
        keep: PerView[int | str | Sequence[int] | None] = None,
        tol: float = 1e-10,
        max_iter: int = 2000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.scale = scale
        self.keep = keep
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    @property
    def coef_(self) -> Any:
        """The coefficients (target's columns, predictors' columns), in the columns' own units.

        A prediction is `rows @ coef_.T + intercept_`, for the predictors' rows side by side. Named
        columns give a DataFrame, in which `coef_[view]` picks one of several predictors.
        """
        weights, specs = self.fitted_.linear_weights(), self.fitted_.views
        slopes = self.target_slopes_[self.target_]
        by_view = {view: (weights[view] @ slopes).T for view in self.predictors_}
        if not any(specs[view].columns for view in weights):
            return np.hstack(list(by_view.values()))
        names = {view: specs[view].columns and list(specs[view].column_names) for view in weights}
        frames = {v: pd.DataFrame(by_view[v], names[self.target_], names[v]) for v in by_view}
        return pd.concat(frames, axis=1) if len(frames) > 1 else frames[self.predictors_[0]]

    @property
    def intercept_(self) -> Array:
        """The prediction (target's columns,) for a row of zeros, at the mean of any confounds."""
        means = np.concatenate(list(map(self.fitted_.training_means, self.predictors_)))
        return self.fitted_.training_means(self.target_) - np.asarray(self.coef_) @ means

    @property
    def linked_pairs_(self) -> list[tuple[str, str]]:
        """Each predictor with the target. That predictors agree says nothing of it."""
        return [pair for pair in super().linked_pairs_ if self.target_ in pair]

    def predict(self, views: Views, target: str | None = None) -> Any:
        """Predict the target's columns.

        Parameters
        ----------
        views : array, DataFrame, Corpus, list or dict
            The predictors' rows, alone or among the fitted views, with the confounds if the model
            has them. The prediction is then for the confounds' mean values. The scores of a
            predictor that a row lacks are estimated from the others'.
        target : str, optional
            Name a predictor here to regress it on the other views' scores instead.

        Returns
        -------
        array (rows, columns)
            A DataFrame by id for DataFrames, and a Dask array for a corpus, Dask array or Zarr
            array.
        """
        check_is_fitted(self)
        if hasattr(views, "shape"):
            views = [views]
        if isinstance(views, list | tuple) and len(views) == len(self.predictors_):
            views = dict(zip(self.predictors_, views, strict=True))
        return super().predict(views, target)

    def _settings(self, passes: PassRunner) -> TargetSettings:
        views, keep = list(passes.views), self.keep
        target = views[-1] if self.target is None else self.target
        if not (isinstance(target, str) and target in views):
            raise InputError(f"target must name one of the views {listing(views)}, got {target!r}")
        if isinstance(keep, Mapping):
            keep = dict.fromkeys(views) | dict(keep)
        elif isinstance(keep, str) or not np.iterable(keep):
            keep = dict.fromkeys(views, keep) | {target: None}
        scales = per_view("scale", self.scale, views, true_or_false)
        settings = TargetSettings.checked(self, passes.widths, keep, scales, target, links=None)
        if TO_CHOOSE in (settings.keep[target] or ()):
            raise InputError(
                f"keep cannot be 'auto' for the target {target!r}; give a count or None"
            )
        settings.route(passes, settings.is_open, partial_rows=False)
        return settings

    def _fit(self, passes: PassRunner, settings: TargetSettings) -> Embedding:
        embedding, covariances, _ = fit_target(passes, settings, settings.is_open)
        report_complete_rows(embedding.n_rows, passes)
        groups, views = settings.solver.groups, list(passes.views)
        predictors, (target,) = ([views[view] for view in members] for members in groups.members)
        weights = np.vstack([embedding.linear_weights()[view] for view in predictors]).T[None]
        joined = GroupCovariances(covariances, groups, settings.scales)
        moments = score_moments(joined, 0, 1, weights, [covariances.all_rows], weights.shape[1])
        slopes = Regression.of(moments[0][0], moments[1][0]).slopes
        embedding = embedding.with_details(predictors=predictors, target=target)
        return replace(embedding, target_slopes={target: slopes})
