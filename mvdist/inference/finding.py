"""What holds on held-out rows, and how strongly: the claim that a report leads with."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from mvdist.data.inputs import Views
from mvdist.data.similarities import with_linear_kernels
from mvdist.design.study import StudyDesign, find_design
from mvdist.engine.inspection import with_stretches
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, listing
from mvdist.inference.estimates import LEVEL
from mvdist.inference.finding_figures import Figures, classifier_figures, component_figures
from mvdist.inference.headlines import accuracy_headline, components_headline
from mvdist.inference.held_out_folds import (
    Fold,
    grouped_by_unit,
    is_labelled,
    ordered_for,
    refitted_folds,
    why_not_held_out,
    without_training_rows,
)
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.inputs import Model, as_judged, model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.agreement import CLUSTER_CORRELATIONS
from mvdist.model.classifier import Classifier
from mvdist.model.review.private import private_components
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.folds import N_FOLDS


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """The result of `report`. A table is None if it does not apply, or the rows cannot tell.

    Attributes
    ----------
    headline, basis : str
        The finding in a sentence, and which rows it rests on.
    n_refits : int
        How many times the method was fitted again, or 0 if the rows were held out as given.
    n_rows, n_independent : int
        How many rows were judged, and how many independent rows or groups they are.
    components : DataFrame or None
        For each component from 1, the `training` and `held_out` correlations, a 95% interval
        from `low` to `high`, an adjusted `pvalue`, and whether it `holds`.
    accuracy : Series or None
        A classifier's `accuracy` with `low`, `high`, `chance` and `pvalue`, and its `balanced`
        accuracy with `balanced_chance`.
    confusion : DataFrame or None
        A classifier's counts, with a row for each label and a column for each prediction.
    folds : list of Fold
        Each `model` that was judged, with its held-out `rows`. Use the first to `embed` or
        `match`: later refits do not nest their search, so their own `cv_correlations_` can be high.
    path : str or None
        Where the page is.
    pairs : DataFrame or None
        With three or more views, `components` for each linked pair, by `first` and `second` view.
    """

    headline: str
    basis: str
    n_refits: int = 0
    n_rows: int = 0
    n_independent: int = 0
    components: pd.DataFrame | None = None
    accuracy: pd.Series | None = None
    confusion: pd.DataFrame | None = None
    folds: list[Fold[Any]] = field(default_factory=list)
    path: str | None = None
    pairs: pd.DataFrame | None = None

    @property
    def n_holding(self) -> int | None:
        """How many components hold; None if the rows cannot tell."""
        return None if self.components is None else int(self.components["holds"].sum())

    @property
    def holds(self) -> bool | None:
        """Whether any component holds, or the classifier beats chance; None if unknown."""
        if self.accuracy is not None:
            return bool(self.accuracy["pvalue"] <= LEVEL)
        return None if self.n_holding is None else self.n_holding > 0

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the folds as plain values, as JSON takes them.

        Returns
        -------
        dict
        """
        names = "path headline basis holds n_holding n_refits n_rows n_independent"
        facts = {name: getattr(self, name) for name in names.split()}
        if self.components is not None:
            facts["components"] = self.components.reset_index().to_dict("records")
        if self.pairs is not None:
            pairs = self.pairs.reset_index().astype(object)
            facts["pairs"] = pairs.where(pairs.notna(), None).to_dict("records")
        if self.accuracy is not None and self.confusion is not None:
            facts["accuracy"] = self.accuracy.to_dict()
            facts["confusion"] = self.confusion.to_dict("split")
        return facts

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.basis}"


def find(
    model: Model, views: Views, y: Any = None, groups: Any = None, ordered: bool | None = None
) -> Finding:
    """Return the finding on a sample of a user's rows, as `report` does, but write no page."""
    rows = sample_rows(model_corpus(model, views, y, groups), list(model.views_))
    return find_in(model, rows, ordered=ordered)


def find_in(
    model: Model, rows: RowsInMemory, vouched: str | None = None, ordered: bool | None = None
) -> Finding:
    """Judge the model on these rows if they are held out, and else refits of it on folds of them.

    `vouched` says who vouches that they are held out, as in "that retraining held out". The rows
    come in their order, and `ordered` says whether they are a series.
    """
    if not len(rows):
        raise InputError("the views have no rows")
    model, rows = as_judged(model, rows)
    if isinstance(model, Classifier):
        if not (model.tags.needs_labels and is_labelled(model, rows).any()):
            why = "No row has a label" if model.tags.needs_labels else "Its classes are its own"
            return Finding("The accuracy is unknown.", f"{why}, so nothing can judge the model.")
    elif len(views := model.fitted_.scorer(rows).maps) < 2:
        raise InputError(f"a correlation needs two or more views, but got only {listing(views)}")
    elif not model.n_components_:
        return Finding("The model has no components.", "Its training rows supported none.")
    elif model.fitted_.is_by_cluster:
        strongest = f"The views correlate by up to {model.correlations_.max():.2f} within clusters"
        return Finding(f"{strongest} of the training rows.", CLUSTER_CORRELATIONS)

    new, confounds = without_training_rows(model.fitted_, rows), model.fitted_.confounds
    inspected = with_linear_kernels(rows.block, model.views_)
    design = find_design(inspected, confounds, ordered_for(model, ordered))
    if not (objection := why_not_held_out(model, new, bool(vouched))):
        reason = vouched or "that the model never saw"
        if n_known := len(rows) - len(new):
            reason += f", leaving out {n_known:,} from its training set"
        fold = Fold(model, grouped_by_unit(new, confounds, design))
        return _judge(model, [fold], rows, design, reason)
    grouped = grouped_by_unit(rows, confounds, design)
    if isinstance(model, SharedSpace) and not model.tags.needs_labels:
        # The fit validates a series on separated stretches, and the two figures must agree.
        design = replace(with_stretches(design, grouped, confounds), separates=True)
    try:
        folds = refitted_folds(model, grouped, design)
    except InputError as error:
        basis = f"{objection}, and the method cannot be refitted without some of them: {error}."
        return _cannot_tell(model, basis)
    return _judge(model, folds, rows, design, objection)


def _judge(
    model: Model, folds: list[Fold[Any]], rows: RowsInMemory, design: StudyDesign, reason: str
) -> Finding:
    if isinstance(model, Classifier):
        figures, needed = classifier_figures(model, folds, design), "a label"
    else:
        figures = component_figures(model, folds, design)
        needed = "two linked views, and more where there are confounds"
    if figures is None:
        basis = f"That takes {FEWEST_ROWS} different held-out rows or groups with {needed}."
        return _cannot_tell(model, basis)
    n_refits = 0 if folds[0].model is model else len(folds)
    basis = " ".join([_basis(figures, rows, n_refits, reason), *design.describe(), *figures.notes])
    if figures.accuracy is None:
        private = private_components(model.fitted_) if isinstance(model, SharedSpace) else {}
        headline = components_headline(figures.components, figures.pairs, list(private))
    else:
        headline = accuracy_headline(figures.accuracy)
        if n_refits:
            # Refits cannot show that the model itself fails on these rows.
            basis += f" The model itself gets {model.score(rows):.1%} of the rows right."
    fields = {name: value for name, value in figures._asdict().items() if name != "notes"}
    return Finding(headline, basis, n_refits, folds=folds, **fields)


def _cannot_tell(model: Model, basis: str) -> Finding:
    subject = "how accurate the model is" if isinstance(model, Classifier) else "what holds"
    return Finding(f"These rows cannot tell {subject}.", basis)


def _basis(figures: Figures, rows: RowsInMemory, n_refits: int, reason: str) -> str:
    basis = f"Judged on {figures.n_rows:,} rows {reason}."
    if n_refits:
        times = f"{n_refits} times, each time" if n_refits > 1 else "once,"
        share = f"{1 - 1 / (n_refits if n_refits > 1 else N_FOLDS):.0%}"
        basis = (
            f"{reason}, so these figures are of the method: it was fitted again {times} to about "
            f"{share} of the rows, and judged on the others, {figures.n_rows:,} in all."
        )
    if figures.n_independent < figures.n_rows:
        kind = "groups" if rows.has_groups else "different rows"
        basis += f" They count as {figures.n_independent:,} {kind}."
    if rows.n_sampled_from:
        basis += f" This used a sample of {len(rows):,} of the {rows.n_sampled_from:,} rows."
    return basis
