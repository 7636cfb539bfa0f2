"""Group factor analysis, the model behind MOFA."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.data.inputs import Views
from mvdist.data.labelled import unpacked
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import warn
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.factor_analysis.embedding import FactorEmbedding
from mvdist.methods.factor_analysis.fitting import (
    FIRST_FACTORS,
    factor_embedding,
    n_gapped_columns,
    read_columns,
    sample_size,
    solve,
)
from mvdist.methods.factor_analysis.variational import Solver
from mvdist.model.complete_rows import report_left_out
from mvdist.model.parameters import count_or_auto, number, stopping_rule, true_or_false
from mvdist.model.preprocess import Preprocess
from mvdist.model.row_results import row_results
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags

_share = number("from 0 to 1", lambda value: 0 <= value <= 1)


class _Settings(NamedTuple):
    most_factors: int | None
    scale: bool
    solver: Solver


class GroupFactorAnalysis(SharedSpace):
    """Factors that all, some or one of the views have, from rows with any cells missing.

    A row has factors z ~ N(0, I), and its cell in column j is w_j'z plus normal noise with that
    column's own variance. The loadings w have a normal prior with a precision for each view and
    factor, through which a factor leaves the views that do not need it. This is the model of MOFA
    without its spike-and-slab prior, fitted by variational Bayes. The noise is diagonal, so the
    columns may far outnumber the rows. Views share a factor only if they agree on it better than
    they can with their rows shuffled.

    Missing cells and absent views are left out of every sum, which assumes that whether a cell is
    missing does not depend on its own value. The model is solved on a sample of up to 4,000 rows,
    and a few passes over any further rows finish it.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most factors to look for. "auto" starts with 25, and doubles that until some are left
        over. Either way it keeps only those that the rows support.
    min_variance_explained : float, default=0.005
        A factor that explains less than this share of every view is dropped.
    scale : bool, default=True
        Whether to standardise each column. If not, each view is scaled as a whole.
    tol : float, default=5e-5
        It stops when a step gains less log evidence than this for each observed cell.
    max_iter : int, default=1000
        The most steps, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, that is regressed out of each column on the
        rows that have its cell. Scores then need it too.

    Attributes
    ----------
    n_components_ : int
        How many factors it found. On noise that is 0.
    loadings_ : dict of arrays (columns, components)
        For each view, W in the columns' units. A factor that the view lacks has zeros.
    means_, noise_variances_ : dict of arrays (columns,)
        For each view.
    objective_ : array (components,)
        The share of a view's variance that each factor explains, averaged over the views.
        `variance_explained()` gives it for each view.
    correlations_ : array (components,)
        Pearson correlations of the training scores, averaged over pairs of views. A pair of which
        either lacks the factor counts as 0.
    lower_bounds_ : array (steps,)
        The bound on the log evidence, up to a constant, after each step since the factors' views
        were decided.
    n_iter_ : int
        The number of those steps. If the rows outnumber the sample, each was a pass.

    Notes
    -----
    The model follows the code of mofapy2. The updates are mvdist's own derivation, so the factors
    can differ from MOFA's.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> shared, private = rng.normal(size=(2, 200, 1))
    >>> x = shared + private * np.resize([1, -1], 10) + rng.normal(size=(200, 10))
    >>> y = shared + rng.normal(size=(200, 6))
    >>> x[0, 3] = np.nan
    >>> model = GroupFactorAnalysis().fit({"x": x, "y": y})
    >>> (model.variance_explained() > 0).to_numpy()
    array([[ True,  True],
           [ True, False]])
    >>> model.posterior([x, y]).shape, bool(np.isnan(model.impute([x, y])[0]).any())
    ((200, 2), False)
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        missing_cells=True,
        wide_views=True,
        finds_components=True,
        predicts_views=True,
        column_moments=True,
    )
    fitted_type = FactorEmbedding
    fitted_: FactorEmbedding

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        min_variance_explained: float = 0.005,
        scale: bool = True,
        tol: float = 5e-5,
        max_iter: int = 1000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.min_variance_explained = min_variance_explained
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds

    def posterior(self, views: Views) -> Any:
        """Estimate each row's factors from all of its cells. `transform` uses one view at a time.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        array (rows, components)
            E[z], or NaN for a row without a view. DataFrames give a DataFrame by id. A corpus,
            Dask array or Zarr array gives a Dask array, and nothing is read until it is computed.
        """
        corpus = self._new_corpus(views)
        reader = self.fitted_.reader(corpus)
        shape = (self.n_components_,)
        return row_results(views, corpus, reader.columns.views, reader.factors, shape)

    def impute(self, views: Views) -> Any:
        """Fill missing cells and absent views with their expected values, given the other cells.

        Filled views agree with each other more than measured ones, so do not test or correlate
        them. Tests take the rows with their gaps.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        list or dict
            Every view of the model (rows, columns), as a list for a list, and in the containers
            that `posterior` gives. Observed cells keep their values, after any `preprocess`. A row
            that lacks the confounds is not filled.
        """
        corpus = self._new_corpus(views)
        reader, filled = self.fitted_.reader(corpus), {}
        for view in self.maps_:
            spec, of_block = self.views_[view], partial(reader.filled, view)
            filled[view] = row_results(views, corpus, reader.columns.views, of_block, (spec.width,))
            if isinstance(filled[view], pd.DataFrame) and spec.columns:
                filled[view].columns = list(spec.column_names)
        return list(filled.values()) if isinstance(unpacked(views), list | tuple) else filled

    def _settings(self, passes: PassRunner) -> _Settings:
        most = count_or_auto("n_components", self.n_components)
        width = sum(passes.widths.values())
        # Three copies of the sample, and of a matrix for each column with missing cells.
        n_factors = min(most or FIRST_FACTORS, width, passes.n_rows)
        require_local_memory(
            3 * 8 * (sample_size(passes) * width + n_gapped_columns(passes) * n_factors**2)
        )
        min_share = _share("min_variance_explained", self.min_variance_explained)
        solver = Solver(1, min_share, *stopping_rule(self))
        return _Settings(most, true_or_false("scale", self.scale), solver)

    def _fit(self, passes: PassRunner, settings: _Settings) -> FactorEmbedding:
        # The passes depend on the means of these very rows.
        passes = passes.uncached()
        columns = read_columns(passes, settings.scale)
        solver = replace(settings.solver, n_regressed=columns.n_regressed)
        with threads_for(len(columns.sample)):
            solution = solve(passes, columns, solver, settings.most_factors)
        if not solution.converged:
            warn_unconverged("GroupFactorAnalysis", solver.max_iter)
        if not solution.n_factors:
            warn("the rows support no factor, so the scores have no columns")
        report_left_out(columns.n_rows, passes, "lack the confounds or every view")
        return factor_embedding(passes, columns, solution.model).with_details(
            lower_bounds=np.array(solution.bounds), n_iter=len(solution.bounds)
        )
