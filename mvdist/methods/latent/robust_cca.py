"""Canonical correlation analysis that gives outliers little weight."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.errors import warn
from mvdist.fitting.correlation import report_components
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.latent.base import LatentEmbedding, LatentSpace, results_by_row
from mvdist.methods.latent.fitting import (
    density_of,
    latent_embedding,
    require_room,
    score_correlations,
)
from mvdist.methods.latent.held_out import HeldOutChoice, choose_held_out, pattern_folds, stand_in
from mvdist.methods.latent.medians import Start
from mvdist.methods.latent.student import (
    Step,
    StudentSettings,
    robust_start,
    row_weights,
    student_steps,
    warn_of_followed_outliers,
    without_outliers,
)
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.parameters import (
    count_or_auto,
    positive_or_auto,
    stopping_rule,
    true_or_false,
)
from mvdist.model.preprocess import Preprocess
from mvdist.model.tags import Tags
from mvdist.selection.components import FIRST_COMPONENTS


class RobustCCA(LatentSpace):
    """Probabilistic CCA of two views with Student-t tails, which gives outliers little weight.

    The views together follow a t density with nu degrees of freedom, whose scale matrix is that of
    x_v = A_v z + μ_v + noise (Archambeau, Delannay and Verleysen, "Robust probabilistic
    projections", 2006). A row at a squared Mahalanobis distance δ in D dimensions weighs
    (nu + D) / (nu + δ). That alone would follow a group of outliers that are alike, so a
    high-breakdown estimate on a sample finds such groups first. Those that are gross or would
    change the components are left out with a warning. EM takes a pass a step and three more in all,
    and holds the joint covariance. It needs more complete rows than the views' ranks add up to.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The length of z, at most the smaller rank.
        "auto" keeps those that help on held-out rows.
    degrees_of_freedom : float or "auto", default=4
        nu. "auto" takes the most likely from 1 to 1,024.
    tol : float, default=1e-8
        EM stops when a step changes the log-likelihood by less than this for each row.
    max_iter : int, default=200
        The most steps, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, on which the mean of every view
        depends linearly. Scores and likelihoods then need it too. The slopes are least squares in
        which gross outliers lose weight, and take from one to ten more passes.
    partial_rows : bool, default=False
        Whether to learn also from rows that have only one view. That assumes that whether a view
        is absent does not depend on its own values.
    drop_like_outliers : bool, default=True
        False keeps those groups, as is right if they are a rare class that the model should see.

    Attributes
    ----------
    objective_ : array (components,)
        The robust canonical correlations.
    correlations_ : array (components,)
        Pearson correlations of the training scores, which count outliers like any other row.
    means_, loadings_, noise_covariances_ : dict of arrays
        For each view, μ (columns,), A (columns, components) and Ψ (columns, columns).
    confound_slopes_ : dict of arrays (confounds, columns)
        For each view, B. It exists only with confounds.
    ranks_ : dict of int
        The rank of each view.
    degrees_of_freedom_ : float
        As given or found.
    log_likelihood_ : float
        Of all training rows but the like outliers. `log_likelihoods_` has it after each step.
    n_like_outliers_ : int
        How many rows were left out as like outliers. `row_weights` gives them 0.
    n_iter_ : int
        How many steps there were.

    Notes
    -----
    This is mvdist's own reading of the paper. It was not checked against the text, so results can
    differ from the authors'. The search for groups of outliers is mvdist's addition.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> petals[17] *= 10
    >>> int(RobustCCA().fit([sepals, petals]).row_weights([sepals, petals]).argmin())
    17
    """

    tags = Tags(
        two_views_only=True,
        confounds="summaries",
        partial_rows=True,
        finds_components=True,
        predicts_views=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        degrees_of_freedom: float | str = 4.0,
        tol: float = 1e-8,
        max_iter: int = 200,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        partial_rows: bool = False,
        drop_like_outliers: bool = True,
    ) -> None:
        self.n_components = n_components
        self.degrees_of_freedom = degrees_of_freedom
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.partial_rows = partial_rows
        self.drop_like_outliers = drop_like_outliers

    def row_weights(self, views: Views) -> Any:
        """Return each row's weight, which is about 1 for an ordinary row and near 0 for an outlier.

        Parameters
        ----------
        views : Corpus, list or dict
            Either view or both, with the confounds if the model has them.

        Returns
        -------
        array (rows,)
            NaN for a row without a view. DataFrames give a Series by id, and a corpus, Dask array
            or Zarr array a Dask array.
        """
        density, details = self.fitted_.density, self.fitted_.details
        degrees, like_outliers = details["degrees_of_freedom"], details.get("like_outliers")
        return results_by_row(self, views, partial(row_weights, density, degrees, like_outliers))

    def _settings(self, passes: PassRunner) -> StudentSettings:
        partial_rows = true_or_false("partial_rows", self.partial_rows)
        require_room(passes, by_pattern=partial_rows)
        count = count_or_auto("n_components", self.n_components)
        return StudentSettings(
            count or FIRST_COMPONENTS,
            count is None,
            positive_or_auto("degrees_of_freedom", self.degrees_of_freedom),
            partial_rows,
            true_or_false("drop_like_outliers", self.drop_like_outliers),
            *stopping_rule(self),
        )

    def _fit(self, passes: PassRunner, settings: StudentSettings) -> LatentEmbedding:
        start = robust_start(passes, settings)
        step, history = _maximise(passes, start, settings)
        choice = _choose_without_outliers(passes, start, step, settings)
        if choice.n_components != settings.n_components:
            settings = settings._replace(n_components=choice.n_components)
            step, history = _maximise(passes, start, settings)
        embedding = choice.added_to(latent_embedding(passes, step.views, step.factors))
        warn_of_followed_outliers(start, embedding, step.degrees)
        count = embedding.n_components
        report_components(count, settings.n_components, passes.views, step.views.ranks)
        report_complete_rows(step.views.n_rows + step.n_like_outliers, passes)
        if start.like_outliers:
            embedding = embedding.with_details(like_outliers=start.like_outliers)
            warn(
                f"left out {step.n_like_outliers:,} rows that lie far from the rest and are alike, "
                "to which row_weights gives 0; look for a code for missing values or a faulty "
                "batch, and if they are a real class, set drop_like_outliers=False"
            )
        embedding = replace(
            embedding,
            correlations=score_correlations(passes, embedding),
            robust_correlations=embedding.objective,
        )
        return embedding.with_details(
            n_like_outliers=step.n_like_outliers,
            degrees_of_freedom=step.degrees,
            log_likelihood=step.log_likelihood,
            log_likelihoods=np.array(history),
            n_iter=len(history),
        )


def _maximise(
    passes: PassRunner, start: Start, settings: StudentSettings
) -> tuple[Step, list[float]]:
    """Return the last step of EM, and the log-likelihood after each step."""
    history = [-np.inf]
    for step in islice(student_steps(passes.uncached(), start, settings), settings.max_iter):
        history.append(step.log_likelihood)
        if abs(history[-1] - history[-2]) <= settings.tolerance * step.views.n_rows:
            break
    else:
        warn_unconverged("EM", settings.max_iter)
    return step, history[1:]


def _choose_without_outliers(
    passes: PassRunner, start: Start, step: Step, settings: StudentSettings
) -> HeldOutChoice:
    """The CCA that stands in for the model is not robust, so it must not see the outliers."""
    objective = stand_in(passes, None if settings.finds_components else settings.n_components)
    if objective.fold_seed is None:
        return choose_held_out(passes, objective, None)
    density = density_of(passes, step.views, step.factors)
    weights = partial(row_weights, density, step.degrees, start.like_outliers)
    passes = passes.uncached().changed(partial(without_outliers, weights), passes.all_views)
    return choose_held_out(passes, objective, pattern_folds(passes, objective)[1])
