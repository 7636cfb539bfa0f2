"""Canonical correlation analysis of views that are paired by class."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.correlation import (
    RidgeFit,
    build_embedding,
    for_any_count,
    tune_and_solve,
)
from mvdist.fitting.fold_moments import require_room
from mvdist.fitting.objective import Objective, choose_route, linear_requests
from mvdist.fitting.ridge_choice import Validations
from mvdist.fitting.wide.columns import Columns
from mvdist.fitting.wide.row_spans import RowsInSpans, RowSpan
from mvdist.fitting.wide.tuning import Scales, tune_in_spans
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.clustering.class_pairs import PairsByFold, SharedClasses
from mvdist.model.complete_rows import report_left_out
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.model.unpaired import is_per_view, labelled_corpus
from mvdist.reductions.classes import ClassMoments
from mvdist.reductions.combined import After

_PERFECT = 1 - 1e-9


class _Settings(NamedTuple):
    objective: Objective
    wide_views: list[str]
    n_folds: int


class ClusterCCA(SharedSpace):
    """Ridge CCA of two views over all pairs of rows that share a class.

    Maximises the covariance of the two scores over those pairs, subject to
    w'((1 - c) S + c I) w = 1 in each view (Rasiwasia and others, "Cluster canonical correlation
    analysis", 2014). Rows need a label and no partner, and no pair is formed. It takes two passes,
    validation included, and holds each view's covariance for each fold. For wide views of up to
    2,000 rows it holds the rows instead, which takes one more pass.

    Parameters
    ----------
    n_components : int or "auto", default=2
        How many components to keep, at most one less than the classes.
        "auto" keeps those that help on held-out rows.
    shrinkage : float or "auto", or one for each view, default="auto"
        c, from 0 to 1. "auto" is chosen on held-out rows.
    scale : {"auto", True, False, "view"}, or one for each view, default="auto"
        Before shrinkage, True standardises the columns, False leaves them, and "view" divides
        them all by their median deviation.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scores
        then need it too.
    random_state : int, default=0
        Seeds the folds.

    Attributes
    ----------
    classes_ : list
        The labels that have rows in both views.
    correlations_, cv_correlations_ : array (components,)
        Over the pairs of training rows and, if anything was chosen, of held-out rows.
    objective_ : array (components,)
        The covariance that each component reaches.
    shrinkage_, scale_, ranks_ : dict
        What was given or chosen for each view, and its rank.

    Notes
    -----
    This is mvdist's own reading of the paper, from a third party's code. It was not checked against
    the text, so results can differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> table, species = load_iris(return_X_y=True)
    >>> sepals, petals = table[::2, :2], table[1::3, 2:]
    >>> ClusterCCA(1).fit([sepals, petals], [species[::2], species[1::3]]).classes_
    [0, 1, 2]
    """

    tags = Tags(
        needs_pairs=False,
        two_views_only=True,
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        finds_components=True,
        predicts_views=True,
        needs_labels=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def fit(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> Self:
        """Fit the model to labelled rows. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        views : Corpus, list or dict
            A corpus with labels, or an array or DataFrame (rows, columns) for each view.
        y : array (rows,) or Series, or a list or dict of them
            A label for each row. With an array for each view, the views may differ in length.
        groups : array (rows,) or Series, or a list or dict of them, optional
            Rows with the same value are never split between training and held-out rows.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        self
        """
        if not is_per_view(y):
            return super().fit(views, y, groups=groups, ordered=ordered)
        if self.confounds is not None:
            raise InputError(
                "with labels for each view, no row has the confounds beside a view; give "
                "DataFrames and one Series of labels, all indexed by id"
            )
        return super().fit(labelled_corpus(views, y, groups), ordered=ordered)

    def correlations(self, views: Views, y: Any = None) -> Array:
        """Correlate the views' scores over the pairs that share a class, or else row by row.

        Parameters
        ----------
        views : Corpus, list or dict
            Both views, with the confounds if the model has them.
        y : array (rows,) or Series, or a list or dict of them, optional
            Labels in any form that `fit` takes. Without any, each row is paired with itself.

        Returns
        -------
        array (components,)
            Pearson correlations.
        """
        corpus = labelled_corpus(self.fitted_.new_rows(views), y)
        scorer, count = self.fitted_.scorer(corpus), self.fitted_.n_components
        if not corpus.has_labels or len(scorer.maps) < 2:
            return super().correlations(corpus)
        passes = PassRunner.of(corpus, self.fitted_.confounds)
        classes = SharedClasses.count(passes, list(scorer.maps))
        moments = ClassMoments(
            dict.fromkeys(scorer.maps, count), classes.labels, classes.n_partners
        )
        by_class = passes.run(After(moments, scorer.scored), "Scoring", scorer.views)
        return classes.covariance(by_class).correlations()

    def score(self, views: Views, y: Any = None) -> float:
        """Return the mean of `correlations(views, y)`.

        Parameters
        ----------
        views : Corpus, list or dict
            Both views, with the confounds if the model has them.
        y : array (rows,) or Series, or a list or dict of them, optional
            Labels in any form that `fit` takes. Without any, each row is paired with itself.

        Returns
        -------
        float
        """
        return float(np.mean(self.correlations(views, y)))

    def _settings(self, passes: PassRunner) -> _Settings:
        requests = linear_requests(passes.views, self.shrinkage, self.scale)
        objective = Objective.checked(
            requests, sum_of_covariances, self.n_components, self.random_state, "auto"
        )
        route = choose_route(passes.widths, objective, passes.n_rows)
        # The other wide route seeks the directions in which partners covary, and there are none.
        wide_views = route.wide_views if route.name == "rows" else []
        widths = passes.all_widths | dict.fromkeys(wide_views, passes.n_rows)
        n_folds = require_room(sum(widths.values()), passes.n_rows, objective.validate)
        if not passes.corpus.has_labels:
            raise InputError("ClusterCCA needs labels, as in fit([X, Y], y), or ingest's --label")
        return _Settings(objective, wide_views, n_folds)

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        classes = SharedClasses.count(passes, list(passes.views))
        asked, most = settings.objective.n_components, len(classes.labels) - 1
        objective = replace(settings.objective, n_components=min(asked, most))
        if objective.most_components:
            asked, objective = most, replace(objective, most_components=most)
        solve = _in_row_spans if settings.wide_views else _in_columns
        embedding = solve(passes, classes, settings._replace(objective=objective))
        lacking = "no label, no confounds" if passes.confounds else "no label"
        reason = f"have {lacking} or no row of their class in the other view"
        report_left_out(classes.n_rows, passes, reason)
        if embedding.n_components == most < asked:
            warn(f"kept {most} of the {asked} components asked for: there are {most + 1} classes")
        return embedding.with_details(classes=classes.labels)


def _in_columns(passes: PassRunner, classes: SharedClasses, settings: _Settings) -> Embedding:
    objective, run = settings.objective, partial(passes.run, title="Covariances")
    pairs = PairsByFold.read(
        run, classes, passes.all_widths, passes.confounds, objective.seed, settings.n_folds
    )
    validation = partial(pairs.validation, objective)
    fit = tune_and_solve(pairs.covariance(), objective, validation, passes.confounds)
    return _embedding(passes, objective, pairs, fit, {})


def _in_row_spans(passes: PassRunner, classes: SharedClasses, settings: _Settings) -> Embedding:
    """Fit to the wide views' coordinates in the span of their rows, which is exact."""
    objective, wide_views, n_folds = settings
    columns = Columns.of(passes, fewest_views=1)
    rows = RowsInSpans(columns, wide_views, objective.seed, objective.validate)

    @cache
    def narrowed(scales: Scales) -> tuple[PairsByFold, Mapping[str, RowSpan]]:
        block, spans = rows.narrowed(dict(scales))
        widths = {view: values.shape[1] for view, values in block.values.items()}
        run = methodcaller("summarise", block)
        pairs = PairsByFold.read(run, classes, widths, passes.confounds, objective.seed, n_folds)
        return pairs, spans

    @cache
    def validations(scales: Scales) -> Validations:
        return for_any_count(lambda: narrowed(scales)[0].validation(objective))

    tuned = tune_in_spans(objective, rows, validations)
    pairs, spans = narrowed(tuned.scales)
    embedding = _embedding(passes, objective, pairs, tuned.solve(pairs.covariance()), spans)
    first, weights = next(iter(embedding.linear_weights().items()))
    signs = leading_signs(weights * columns.deviations[first][:, None])
    scale = embedding.details["scale"] | dict(tuned.scales)
    return embedding.flipped(signs).with_details(scale=scale)


def _embedding(
    passes: PassRunner,
    objective: Objective,
    pairs: PairsByFold,
    fit: RidgeFit,
    spans: Mapping[str, RowSpan],
) -> Embedding:
    unshrunk = not any(setting.shrinkage for setting in fit.settings)
    if unshrunk and fit.solution.objective[0] > _PERFECT:
        raise InputError(
            "without shrinkage both views tell the classes apart perfectly, as even pure noise "
            "does with as many columns as rows; leave shrinkage at 'auto'"
        )
    weights, covariance = fit.solution.weights, fit.problem.covariance
    means, confound_maps, with_columns = [], {}, {}
    for index, view in enumerate(passes.views):
        mean, confound_mean = np.split(pairs.mean(index), [pairs.widths[index]])
        means.append(mean)
        products = covariance.block(index, index) @ weights[index]
        with_columns[view] = spans[view].in_columns(products) if view in spans else products
        if passes.confounds:
            confound_maps[view] = Projection(confound_mean, pairs.slopes(index) @ weights[index])
    return replace(
        build_embedding(objective, fit, np.hstack(means), pairs.classes.n_rows, spans),
        confounding=Confounding(passes.confounds, confound_maps) if passes.confounds else None,
        score_covariance=covariance.of_all_scores(weights),
        column_covariances=with_columns,
    )
