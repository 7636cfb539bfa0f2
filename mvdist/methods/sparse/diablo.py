"""DIABLO: a few columns from each view that predict an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mvdist.data.base import Corpus
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, warn
from mvdist.methods.sparse.outcome_fit import fit_rules
from mvdist.methods.sparse.outcome_rules import (
    Combination,
    RuleOnScores,
    ScoreDiscriminant,
    ScoreRegression,
    WeightedVote,
)
from mvdist.methods.sparse.outcome_space import DIABLOSpace, diablo_settings
from mvdist.methods.sparse.target_fit import fit_target
from mvdist.model.classifier import checked_classes
from mvdist.model.complete_rows import report_left_out
from mvdist.model.decider import Rule, class_array
from mvdist.model.outcomes import OutcomeModel, OutcomeRule
from mvdist.model.parameters import PerView, one_of, per_view
from mvdist.model.preprocess import Preprocess
from mvdist.model.scores import Scorer
from mvdist.model.tags import Tags
from mvdist.reductions.outcomes import MOST_CLASSES, LabelFacts, Outcome, SurveyLabels

OUTCOME_VIEW = "outcome"
# More different whole numbers than this are a quantity, such as an age.
_MOST_NUMBERED_CLASSES = 20
_NAMED_COLUMNS = 12
_RULES: dict[str, type[Combination]] = {"discriminant": ScoreDiscriminant, "vote": WeightedVote}


@dataclass(frozen=True, kw_only=True, eq=False)
class DiabloRule(OutcomeRule):
    """The scores' embedding, and the `combination` of those scores that predicts the outcome."""

    combination: Combination

    def rule(self) -> Rule:
        embedding = self.embedding
        maps = {view: embedding.maps[view] for view in embedding.maps if view != self.outcome.view}
        return RuleOnScores(Scorer(maps, embedding.confounding), self.combination)

    def findings(self) -> dict[str, Any]:
        error = "root mean squared error" if self.is_regression else "error rate"
        headings = {
            "n_components": "components",
            "cv_r2": "held-out R², nested",
            "cv_error": f"held-out {error}, nested",
            "cv_balanced_error": "held-out balanced error rate, nested",
            "vote_weights": "weights of the votes",
        }
        figures = {headings[name]: self.details[name] for name in headings if name in self.details}
        selected = {
            f"selected in {view}, component {number} ({len(names):,})": listing(
                names, _NAMED_COLUMNS
            )
            for view, by_component in self.details["selected"].items()
            for number, names in enumerate(by_component, 1)
        }
        return figures | selected


class DIABLO(OutcomeModel):
    """Selects a few columns from each view that together predict classes or a continuous outcome.

    The outcome is one more view: the standardised indicators of the classes, or the standardised
    numbers. Each component maximises Σ c_uv cov(X_u w_u, X_v w_v) over unit vectors with `keep`
    columns, where c is 1 between a view and the outcome, and `design` between two views (Singh and
    others, Bioinformatics, 2019). A linear discriminant on the views' scores then gives the class,
    and a continuous outcome is regressed on them. Labelled rows count whichever views they have.
    Narrow views take four passes, and wide ones the routes of `SparseCCA`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        How many components to keep. "auto" adds them while they clearly lower the held-out squared
        error and the classes still overlap, or takes as many as a list in `keep` has counts.
    keep : int, "auto" or None, or one for each view, default="auto"
        How many columns each component selects. A view may have a list, with a count for each
        component. "auto" is chosen on held-out rows, for each view by itself, and None keeps all.
    design : float, or array, DataFrame or dict of dicts (views, views), default=0.1
        How much the views' agreement with each other counts, beside 1 for that with the outcome.
    scale : bool, or one for each view, default=True
        Whether to standardise the columns.
    outcome : {"auto", "classes", "continuous"}, default="auto"
        What the labels are. "auto" takes numbers as continuous if they have fractions, or if more
        than 20 differ.
    rule : {"discriminant", "vote"}, default="discriminant"
        How the scores give a class. "discriminant" pools the views that a row has. With "vote", as
        in mixOmics, each view votes for the class with the nearest centroid.
    tol : float, default=1e-6
        A component is done when a cycle over the views moves no view's weights this far.
    max_iter : int, default=2000
        The most cycles for a component, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others and the
        outcome. Predictions then need it too, and leave out what it says of the outcome.
    random_state : int, default=0
        Seeds the folds and the start.

    Attributes
    ----------
    selected_ : dict of lists
        For each view and component, the names of the columns that it selects, or their positions if
        they have no names. The largest weight on the scaled columns comes first.
    n_components_ : int
        How many components the fit kept.
    keep_ : dict
        For each view, each component's count, as given or chosen.
    cv_error_ : float
        The error rate on held-out folds, or for a continuous outcome the root mean squared error.
        Each fold is predicted by a model that was tuned and fitted without it.
    cv_balanced_error_, cv_r2_ : float
        Likewise, the mean of the classes' error rates, or R² for a continuous outcome.
    vote_weights_ : dict
        With `rule="vote"`, the weight of each view's vote.
    route_ : {"covariance", "cross-covariance", "passes"}
        Which covariances were kept as matrices: all, those between views, or none.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> table, cultivar = load_wine(return_X_y=True, as_frame=True)
    >>> views = {"first": table.iloc[:, :6], "second": table.iloc[:, 6:]}
    >>> DIABLO(2, keep=2).fit(views, cultivar).selected_["second"][0]
    ['flavanoids', 'od280/od315_of_diluted_wines']
    """

    tags = Tags(confounds="summaries", partial_rows=True, wide_views=True)
    fitted_type = DiabloRule

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        keep: PerView[int | str | Sequence[int] | None] = "auto",
        design: Any = 0.1,
        scale: PerView[bool] = True,
        outcome: str = "auto",
        rule: str = "discriminant",
        tol: float = 1e-6,
        max_iter: int = 2000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.keep = keep
        self.design = design
        self.scale = scale
        self.outcome = outcome
        self.rule = rule
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _check_views(self, corpus: Corpus) -> None:
        if OUTCOME_VIEW in corpus.views:
            raise InputError(
                f"DIABLO calls the labels {OUTCOME_VIEW!r}, so no view can have that name; give "
                "the outcome as y, or ingest it with --label"
            )
        if len(corpus.views) != 1:
            super()._check_views(corpus)

    def _settings(self, passes: PassRunner) -> str | None:
        diablo_settings(self, passes.widths | {OUTCOME_VIEW: 1}, OUTCOME_VIEW)
        one_of(*_RULES)("rule", self.rule)
        return one_of("auto", "classes", "continuous")("outcome", self.outcome)

    def _fit(self, passes: PassRunner, settings: str | None) -> DiabloRule:
        labels = passes.run(SurveyLabels(tuple(passes.views)), "Reading labels")
        outcome = _outcome(labels, settings)
        passes = passes.changed(outcome, {**passes.all_views, outcome.view: outcome.spec})
        of_target = diablo_settings(self, passes.widths, outcome.view)
        fit = fit_target(passes, of_target, validate=True, partial_rows=labels.has_gaps)
        embedding, details = fit.embedding, fit.embedding.details
        lacked = (
            "a label, the confounds or every view" if passes.confounds else "a label or every view"
        )
        report_left_out(embedding.n_rows, passes, f"lack {lacked}")
        kind = ScoreRegression if outcome.classes is None else _RULES[self.rule]
        combination, figures = fit_rules(passes, fit, outcome, kind, of_target.solver.seed)
        if isinstance(combination, WeightedVote):
            figures |= {"vote_weights": combination.weights}
        views = [view for view in passes.views if view != outcome.view]
        by_view = {name: {v: details[name][v] for v in views} for name in ("selected", "keep")}
        return DiabloRule(
            classes=class_array(list(outcome.classes or ())),
            outcome=outcome,
            embedding_state=embedding.state(),
            combination=combination,
            n_rows=embedding.n_rows,
            details={"n_components": embedding.n_components, "route": details["route"]}
            | by_view
            | figures,
        )

    def _outcome_of(self, corpus: Corpus) -> Outcome:
        passes = PassRunner.of(corpus, self.confounds)
        labels = passes.run(SurveyLabels(tuple(passes.views)), "Reading labels")
        return _outcome(labels, one_of("auto", "classes", "continuous")("outcome", self.outcome))

    def _space(self, views: Sequence[str], outcome: Outcome) -> DIABLOSpace:
        params = self.get_params(deep=False)
        del params["outcome"], params["rule"]
        # The steps are for the views alone, also where one value stands for all.
        if not isinstance(self.preprocess, dict):
            modelled = [view for view in views if view != self.confounds]
            params["preprocess"] = per_view("preprocess", self.preprocess, modelled, lambda _, v: v)
        return DIABLOSpace(target=outcome.view, **params)


def _outcome(found: LabelFacts, kind: str | None) -> Outcome:
    """Return the labels' view, for an outcome of this `kind` or, with None, of their own."""
    kind = kind or _kind_of(found.labels)
    if kind == "continuous" and found.labels:
        return Outcome(OUTCOME_VIEW, None)
    if len(found.labels) > MOST_CLASSES:
        raise InputError(
            f"DIABLO takes at most {MOST_CLASSES:,} classes; give a continuous outcome as numbers"
        )
    return Outcome(OUTCOME_VIEW, tuple(checked_classes(found.labels, "DIABLO").tolist()))


def _kind_of(labels: list[Any]) -> str:
    """Return what these different labels stand for. Those of a text file are numbers as text."""
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").astype(float).dropna()
    if len(numbers) == len(labels) and (numbers % 1).any():
        return "continuous"
    if len(numbers) <= _MOST_NUMBERED_CLASSES:
        return "classes"
    # Any words among so many numbers are then refused by name.
    if len(numbers) == len(labels):
        warn(
            f"more than {_MOST_NUMBERED_CLASSES} of the labels differ, so they are taken as a "
            "continuous outcome; say so with outcome='continuous', or give outcome='classes'"
        )
    return "continuous"
