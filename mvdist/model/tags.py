"""What an estimator supports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Tags:
    """What an estimator supports. The base classes, tests and table of methods follow it.

    Attributes
    ----------
    two_views_only : bool
        Whether it refuses a third view, not counting the confounds.
    confounds : {"rows", "summaries", None}
        Where the view that `confounds=` names is regressed out. With "rows" the method need do
        nothing: after one more pass, `_fit` reads the residuals. With "summaries" `_fit` does it
        itself, as `fold_moments` does, which saves that pass and keeps cross-validation valid.
        None means that it has no such parameter.
    partial_rows : bool
        Whether it can learn from rows that lack a view.
    missing_cells : bool
        Whether it models single missing cells. They then reach `_fit`, and the fitted maps, as NaN
        in `block.values` of the views whose `missing_cells` is set. The confounds never have any.
    needs_pairs : bool
        Whether it refuses views that have no id in common.
    wide_views : bool
        Whether it takes views with more columns than rows, or too many for their covariance.
    finds_components : bool
        Whether `n_components="auto"` keeps those that help on held-out rows. It is then the default
        of `mvdist fit` and of a new registry's job, and `retrain` keeps the number steady.
    predicts_views : bool
        Whether `predict` gives one view's columns from the other views.
    partial_fit : bool
        Whether the fit is one pass, so that `partial_fit` can add a batch to its summary.
    probabilities : bool
        Whether a classifier has `predict_proba`.
    needs_labels : bool
        Whether it learns from labels, and cannot do without. For a classifier it is derived.
    invents_classes : bool
        Whether a classifier makes up its classes, so that no labels can train or judge it.
    images : bool
        Whether a view is a stack of images, and not a table.
    stacks : bool
        Whether a view may be a stack of matrices as well as a table.
    column_moments : bool
        Whether `_fit` finds the columns' means and their covariances with the scores. If not, the
        first pass also takes the means, and a sample of rows from which to predict a view.
    declares_problem : bool
        Whether `permutation_test` and `bootstrap` solve its `resampling_problem` in place of
        refitting it. Do not set it: it is true for just those classes that define that method.
    """

    two_views_only: bool = False
    confounds: Literal["rows", "summaries"] | None = None
    partial_rows: bool = False
    missing_cells: bool = False
    needs_pairs: bool = True
    wide_views: bool = False
    finds_components: bool = False
    predicts_views: bool = False
    partial_fit: bool = False
    probabilities: bool = False
    needs_labels: bool = False
    invents_classes: bool = False
    images: bool = False
    stacks: bool = False
    column_moments: bool = False
    declares_problem: bool = False
