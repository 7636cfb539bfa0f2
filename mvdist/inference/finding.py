"""What holds on held-out rows, and how strongly: the claim that a report leads with."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing
from mvdist.inference.finding_figures import Figures, classifier_figures, component_figures
from mvdist.inference.held_out_folds import (
    Fold,
    doubt_about,
    in_draws,
    is_labelled,
    refitted_folds,
    without_known_rows,
)
from mvdist.inference.held_out_tests import LEVEL
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.row_sample import RowsAtHand, sample_rows
from mvdist.model.classifier import Classifier
from mvdist.reductions.folds import N_FOLDS
from mvdist.reporting.plot_inputs import given_rows


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """What `report` returns.

    Attributes
    ----------
    headline, basis : the finding in a sentence, and which rows it rests on
    n_refits : how many times the method was fitted again, or 0 if the rows were held out as given
    n_rows, n_independent : how many rows were judged, and how many independent draws they are
    components : by number from 1, the `training` and `held_out` correlations, a 95% interval from
        `low` to `high`, an adjusted `pvalue`, and whether each `holds`
    accuracy : a classifier's `accuracy` with `low`, `high`, `chance` and `pvalue`, and the
        `balanced` accuracy with `balanced_chance`
    confusion : its counts, with a row for each label
    folds : each model that was judged, with its held-out rows
    path : where the page is

    The tables are None where they do not apply, or if the rows cannot tell.
    """

    headline: str
    basis: str
    n_refits: int = 0
    n_rows: int = 0
    n_independent: int = 0
    components: pd.DataFrame | None = None
    accuracy: pd.Series | None = None
    confusion: pd.DataFrame | None = None
    folds: list[Fold] = field(default_factory=list)
    path: str | None = None

    @property
    def n_holding(self) -> int | None:
        """How many components hold; None if the rows cannot tell."""
        return None if self.components is None else int(self.components["holds"].sum())

    @property
    def holds(self) -> bool | None:
        """Whether any component holds, or the classifier beats chance."""
        if self.accuracy is not None:
            return bool(self.accuracy["pvalue"] <= LEVEL)
        return None if self.n_holding is None else self.n_holding > 0

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as JSON takes them."""
        names = "path headline basis holds n_holding n_refits n_rows n_independent"
        facts = {name: getattr(self, name) for name in names.split()}
        if self.components is not None:
            facts["components"] = self.components.reset_index().to_dict("records")
        if self.accuracy is not None and self.confusion is not None:
            facts |= {"accuracy": self.accuracy.to_dict()}
            facts |= {"confusion": self.confusion.to_dict("split")}
        return facts

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.basis}"


def find(model: Any, views: Views, y: Any = None, groups: Any = None) -> Finding:
    return find_in(model, sample_rows(given_rows(model, views, y, groups), list(model.views_)))


def find_in(model: Any, rows: RowsAtHand, vouched: str | None = None) -> Finding:
    """`vouched` says who vouches that the rows are held out, as in "that retraining held out"."""
    if not len(rows):
        raise InputError("the views have no rows")
    if isinstance(model, Classifier):
        if not (model._learns_labels and is_labelled(model, rows).any()):
            reason = "No row has a label" if model._learns_labels else "Its classes are its own"
            return Finding("The accuracy is unknown.", f"{reason}, so nothing can judge the model.")
    elif len(views := model._scorer(rows).maps) < 2:
        raise InputError(f"a correlation needs two or more views, but got only {listing(views)}")
    elif not model.n_components_:
        return Finding("The model has no components.", "Its training rows supported none.")

    new = without_known_rows(model, rows)
    if not (doubt := doubt_about(model, new, bool(vouched))):
        reason = vouched or "that the model never saw"
        if n_known := len(rows) - len(new):
            reason += f", leaving out {n_known:,} from its training set"
        return _judged(model, [Fold(model, in_draws(model, new))], rows, reason)
    try:
        folds = refitted_folds(model, in_draws(model, rows))
    except InputError as error:
        basis = f"{doubt}, and the method cannot be refitted without some of them: {error}."
        return Finding(_unknown(model), basis)
    return _judged(model, folds, rows, doubt)


def _judged(model: Any, folds: list[Fold], rows: RowsAtHand, reason: str) -> Finding:
    is_classifier, n_refits = (
        isinstance(model, Classifier),
        len(folds) * (folds[0].model is not model),
    )
    figures = (classifier_figures if is_classifier else component_figures)(model, folds)
    if figures is None:
        need = "a label" if is_classifier else "two views, and more where there are confounds"
        basis = f"That takes {FEWEST_ROWS} different held-out rows or groups with {need}."
        return Finding(_unknown(model), basis)
    headline = (
        _of_accuracy(figures.accuracy) if is_classifier else _of_components(figures.components)
    )
    basis = _basis(figures, rows, n_refits, reason)
    if is_classifier and n_refits:
        # Refits cannot show that the model itself fails on these rows.
        basis += f" The model itself gets {model.score(rows):.1%} of the rows right."
    return Finding(headline, basis, n_refits, *figures, folds)


def _unknown(model: Any) -> str:
    subject = "how accurate the model is" if isinstance(model, Classifier) else "what holds"
    return f"These rows cannot tell {subject}."


def _of_components(table: Any) -> str:
    strengths, count = table["held_out"][table["holds"]], len(table)
    if strengths.empty:
        subject = f"None of the {count} components is" if count > 1 else "The component is not"
        return f"{subject} shown to hold on held-out rows."
    highest, lowest = f"{strengths.max():.2f}", f"{strengths.min():.2f}"
    if len(strengths) == 1:
        subject = f"1 of {count} components" if count > 1 else "The component"
        return f"{subject} holds on held-out rows, with a correlation of {highest}."
    subject = f"{len(strengths)} of {count}" if len(strengths) < count else f"All {count}"
    span = f"from {highest} to {lowest}" if highest != lowest else f"of {highest}"
    subject = "Both" if subject == "All 2" else subject
    return f"{subject} components hold on held-out rows, with correlations {span}."


def _of_accuracy(figures: Any) -> str:
    relation = "against" if figures["pvalue"] <= LEVEL else "which is not shown to beat"
    return (
        f"The accuracy on held-out rows is {figures['accuracy']:.1%}, {relation} "
        f"{figures['chance']:.1%} by chance."
    )


def _basis(figures: Figures, rows: RowsAtHand, n_refits: int, reason: str) -> str:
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
    if rows.n_drawn_from:
        basis += f" This used a sample of {len(rows):,} of the {rows.n_drawn_from:,} rows."
    return basis
