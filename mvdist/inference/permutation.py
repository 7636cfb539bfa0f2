"""A permutation test of how many of an estimator's components are real."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.engine.resamples import require_room_for_resamples
from mvdist.inference.declared_test import declared_pvalues
from mvdist.inference.held_out_test import held_out_pvalues
from mvdist.inference.notes import notes_on_fit
from mvdist.inference.nulls import describe_nulls
from mvdist.inference.printed import StepwiseTest
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.inference.row_scales import describe_scales
from mvdist.model.outcomes import OutcomeModel
from mvdist.model.parameters import positive_integer, seed_of
from mvdist.model.review.private import describe_private, order_of_testing
from mvdist.model.shared_space import SharedSpace


@dataclass(frozen=True, repr=False, eq=False)
class PermutationTest(StepwiseTest):
    """The result of `permutation_test`.

    Attributes
    ----------
    pvalues : array (components,)
        The k-th is for the hypothesis that the views share fewer than k dimensions. They never
        fall, and need no further correction.
    correlations : array (components,)
        The estimator's training correlations on these rows.
    cv_correlations : array (components,) or None
        Its correlations on held-out rows, unless the rows are too few for that.
    n_permutations, n_rows, n_groups : int
        How many shuffles there were, of how many rows, in how many independent groups.
    description : str
        The method, views, rows and confounds, in words.
    n_refits : int
        How many fits scored held-out rows; 0 if each shuffle solved a declared problem.
    notes : tuple of str
        Sentences on the study's design, any cautions, pairs of views, and how rows were exchanged.
    components : tuple of int
        The numbers, from 1, of the components that the arrays are about. They are all of the
        model's, in order, unless some views lack some, as in `GroupFactorAnalysis`. Then they are
        the shared ones, the strongest first.
    """

    pvalues: Array
    correlations: Array
    cv_correlations: Array | None
    n_permutations: int
    n_rows: int
    n_groups: int
    description: str
    n_refits: int = 0
    notes: tuple[str, ...] = ()
    components: tuple[int, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return each component's `correlation`, any `held_out` one, and `pvalue`."""
        columns = {"correlation": self.correlations}
        if self.cv_correlations is not None:
            columns["held_out"] = self.cv_correlations
        index = pd.Index(self.components, name="component")
        return pd.DataFrame(columns | {"pvalue": self.pvalues}, index)

    def _parts(self) -> list[str | pd.DataFrame]:
        shuffles = f"{self.n_permutations:,} permutations" + " of held-out rows" * (
            self.n_refits > 0
        )
        heading = f"Permutation test of {self.description}; {shuffles}"
        return [heading, *self.notes, self._conclusion(), self.to_frame()]


def permutation_test(
    estimator: SharedSpace | OutcomeModel,
    views: Views,
    n_permutations: int = 999,
    confounds: Any = None,
    groups: Any = None,
    *,
    strata: Any = None,
    ordered: bool | None = None,
    y: Any = None,
    random_state: int = 0,
) -> PermutationTest:
    """Test each of the estimator's components, given the earlier ones.

    The steps follow Winkler, Renaud, Smith and Nichols (2020). The estimator is fitted up to four
    more times, tuning and all, and the scores of rows held out from each fit are shuffled. If it
    declares its problem, as `RidgeCCA` does, that is solved under each shuffle of all the rows
    instead, which finds weaker factors. The rows are read once and held in memory.

    A component must stand out both among permutations and among sign flips, so the rows may be
    skewed or differ in spread. Near copies, a series and batches that were regressed out are
    looked for, and allowed for.

    Parameters
    ----------
    estimator : shared-space estimator or DIABLO
        Fitted or not. Only its parameters are used, and it is left as it was.
    views : list, dict or Corpus
        In any form that `fit` takes. Rows that lack a view are used if the estimator uses them.
    n_permutations : int, default 999
        The smallest p-value is 1 / (n_permutations + 1). At most 10,000,000.
    confounds : array, DataFrame or str, optional
        Columns to regress out, or the name of a view of them. By default, the estimator's.
    groups : array (rows,) or Series, optional
        Equal for rows that are not independent, such as a family's. A corpus has its own.
    strata : array (rows,), Series or str, optional
        Each row's site or type of family, or the name of a view whose equal rows form one. Rows
        are permuted only within their stratum, and the strata's means are regressed out.
    ordered : bool, optional
        True if the rows are a series, and False if their order means nothing. By default the
        rows are inspected.
    y : array (rows,), or a list or dict with one for each view, optional
        Labels, for an estimator that needs them. A corpus has its own.
    random_state : int, default 0
        Seeds the permutations, and which rows are held out.

    Returns
    -------
    PermutationTest

    Raises
    ------
    InputError
        If there are too few independent rows for any result to be significant.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mvdist import ProbabilisticCCA
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> permutation_test(ProbabilisticCCA(1), [sepals, petals], 99).pvalues
    array([0.01])
    """
    count = positive_integer("n_permutations", n_permutations)
    require_room_for_resamples("n_permutations", count)
    seed = seed_of(random_state) % 2**63
    rows = ResampledRows.read(estimator, views, confounds, groups, seed, y, strata, ordered)
    fitted = rows.model.fitted_
    order, held_out = order_of_testing(fitted), rows.model.held_out_.correlations
    pvalues, n_refits = stepwise_pvalues(rows, len(order), count, seed)
    counts = rows.count_used()
    exchanges = [*describe_scales(rows.scales), describe_nulls(rows.layout)]
    return PermutationTest(
        pvalues,
        fitted.correlations[order],
        None if held_out is None else held_out[order],
        count,
        *counts,
        rows.description(counts),
        n_refits,
        (*notes_on_fit(rows), *exchanges, *describe_private(fitted)),
        tuple((order + 1).tolist()),
    )


def stepwise_pvalues(
    rows: ResampledRows, n_components: int, n_permutations: int, seed: int
) -> tuple[Array, int]:
    """Return the p-values of so many components, and the number of refits that they took."""
    if not n_components:
        return np.ones(0), 0
    if rows.declaration is None:
        return held_out_pvalues(rows, n_components, n_permutations, seed)
    return declared_pvalues(rows, rows.declaration, n_components, n_permutations, seed), 0
