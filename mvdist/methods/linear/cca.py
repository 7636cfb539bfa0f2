"""Classical canonical correlation analysis."""

from dataclasses import replace

from mvdist.engine.runner import PassRunner
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.embedding import Embedding
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class CCA(SharedSpace):
    """Canonical correlation analysis (Hotelling) of two views, without shrinkage, as R's `cancor`.

    Maximises corr(X a, Y b), with each component uncorrelated with the earlier ones. Scores have
    unit variance. It takes one pass, and memory of the order of the squared total width. It
    refuses views whose ranks add up to the number of different rows or more: use `RidgeCCA`.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep, at most the smaller rank.
        "auto" keeps those that help on held-out rows.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scoring
        new rows then needs it too.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its centred rows. Named columns give DataFrames.
    correlations_ : array (components,)
        Of the views' scores on the training rows.
    objective_ : array (components,)
        The canonical correlations.
    ranks_ : dict
        Each view's rank.
    n_components_, n_rows_, n_rows_left_out_ : int
        How many components were kept, and how many rows were used and were not.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> CCA(n_components=2).fit([exercise, body]).correlations_.round(3)
    array([0.796, 0.201])
    """

    tags = Tags(
        two_views_only=True,
        confounds="summaries",
        finds_components=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        preprocess: Preprocess = None,
        confounds: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.preprocess = preprocess
        self.confounds = confounds

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration:
        objective = self._settings(passes)
        return RidgeDeclaration(objective.requests, objective.criterion)

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        return Objective.checked(
            linear_requests(views, 0, True), sum_of_covariances, self.n_components
        )

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        embedding = fit_linear(passes, settings)
        # There is no shrinkage or scale to report.
        return replace(
            embedding, details={"route": "covariance", "ranks": embedding.details["ranks"]}
        )
