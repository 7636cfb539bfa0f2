"""Generalised canonical correlation analysis."""

from dataclasses import replace

from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.connections import connection_matrix
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.ascent import SCHEMES
from mvdist.linalg.criteria import Criterion, maxvar_for
from mvdist.methods.linear.stagewise import Stagewise, genvar, minvar
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, one_of, stopping_rule
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class GCCA(SharedSpace):
    """CCA of any number of views, by one of Kettenring's five criteria.

    With B = (1 - c) S + c I in each view, MAXVAR's shared scores T are the top eigenvectors of
    Σ X B⁻¹ X' / (n - 1), with unit variance, and a view's weights are B⁻¹ X' T / (n - 1). The
    other criteria judge Φ, the covariances between the views' scores when w'Bw = 1, and keep a
    view's later weights B-orthogonal to its earlier ones. Unless a view is wide it takes one pass,
    validation included, and memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep, at most the second largest rank for "maxvar" and the smallest
        rank otherwise.
        "auto" keeps those that help on held-out rows.
    criterion : {"maxvar", "sumcor", "ssqcor", "genvar", "minvar"}
        "sumcor" and "ssqcor" maximise the sum of Φ's entries off the diagonal, or of their squares.
        "genvar" and "minvar" minimise Φ's determinant or its smallest eigenvalue.
    partial_rows : bool or "auto"
        Whether "maxvar" also learns from rows that have two views but not all. "auto" does so if
        there are any.
    shrinkage : float or "auto", for all views or for each
        c, from 0 (none) to 1 (partial least squares). "auto" is chosen on held-out rows.
    scale : bool, "view" or "auto", for all views or for each
        Before shrinkage, True standardises the columns, False leaves them, and "view" divides them
        all by their median deviation. "auto" is chosen on held-out rows.
    tol, max_iter : float, int
        "sumcor", "ssqcor" and "genvar" stop when a cycle over the views moves no whitened direction
        by `tol`, or with a warning after `max_iter` cycles.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scoring
        new rows then needs it too.
    route : {"auto", "covariance", "rows", "subspace"}
        For wide views, "rows" is exact and suits few rows, and "subspace" is approximate and takes
        several passes. "auto" goes by the shape of the views.
    random_state : int
        Seeds the folds and the subspaces.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its centred rows. Named columns give DataFrames.
    correlations_, cv_correlations_ : array (components,)
        Of the views' scores on the training rows, and on held-out rows if anything was chosen.
    objective_ : array (components,)
        The value of the criterion; for "maxvar", the eigenvalues.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    route_ : str
        The route that was taken.
    n_components_, n_rows_, n_rows_left_out_ : int
        How many components were kept, and how many rows were used and were not.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer().data
    >>> mean, error, worst = table[:, :10], table[:, 10:20], table[:, 20:]
    >>> [scores.shape for scores in GCCA().fit_transform([mean, error, worst])]
    [(569, 2), (569, 2), (569, 2)]
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        finds_components=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        criterion: str = "maxvar",
        partial_rows: bool | str = "auto",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        route: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.criterion = criterion
        self.partial_rows = partial_rows
        self.shrinkage = shrinkage
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.route = route
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration | None:
        if self.uses_partial_rows(passes):
            return None
        objective = self._settings(passes)
        return RidgeDeclaration(objective.requests, objective.criterion)

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        links = connection_matrix(None, views)
        ascent = Stagewise(SCHEMES["horst"], links, *stopping_rule(self))
        maxvar = maxvar_for(passes.n_rows, passes.widths.values())
        criteria = _criteria(maxvar, ascent)
        name = one_of(*criteria)("criterion", self.criterion)
        if self.uses_partial_rows(passes) and name != "maxvar":
            raise InputError(f"partial_rows needs criterion='maxvar', got {name!r}")
        requests = linear_requests(views, self.shrinkage, self.scale)
        trial = _criteria(maxvar, replace(ascent, trial=True))[name]
        return Objective.checked(
            requests, criteria[name], self.n_components, self.random_state, self.route, trial
        )

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        return fit_linear(passes, settings, self.uses_partial_rows(passes))

    def uses_partial_rows(self, passes: PassRunner) -> bool:
        can_choose = self.criterion == "maxvar" or self.partial_rows != "auto"
        return can_choose and super().uses_partial_rows(passes)


def _criteria(maxvar: Criterion, ascent: Stagewise) -> dict[str, Criterion]:
    return {
        "maxvar": maxvar,
        "sumcor": ascent,
        "ssqcor": replace(ascent, scheme=SCHEMES["factorial"]),
        "genvar": genvar(ascent),
        "minvar": minvar,
    }
