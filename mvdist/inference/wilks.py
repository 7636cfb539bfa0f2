"""Wilks' sequential tests and the four overall tests, from one pass of moments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.design.study import MOST_COMPARED_ROWS, MOST_ORDERED_ROWS, check_ordered
from mvdist.design.units import hash_sample, independent_units
from mvdist.engine.inspection import inspect_design
from mvdist.engine.memory import local_memory
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, MemoryBudgetError, listing
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.inference import f_tests
from mvdist.inference.printed import StepwiseTest, component_index
from mvdist.inference.tested_views import TestedViews
from mvdist.inference.wilks_assumptions import (
    check_copies,
    check_design,
    check_spread,
    spread_sample,
)
from mvdist.linalg.confounds import Regression
from mvdist.linalg.decompositions import svdvals
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.missing_cells import refuse_missing_cells
from mvdist.reductions.combined import Together
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.repeats import CountRepeats

_ADVICE = "use permutation_test with RidgeCCA"


@dataclass(frozen=True, repr=False, eq=False)
class WilksTest(StepwiseTest):
    """The result of `wilks_test`.

    Attributes
    ----------
    pvalues : array (components,)
        The k-th is Rao's, for the hypothesis that the k-th and all later correlations are zero.
    sequential : DataFrame
        A row for each component: its `correlation`, `wilks` lambda, Rao's `F` with `df1`, `df2`
        and `pvalue`, and Bartlett's `chi2` with `chi2_pvalue`.
    overall : DataFrame
        Wilks, Pillai, Hotelling-Lawley and Roy, which test that all the correlations are zero.
    ranks : dict of int
        Each view's rank.
    n_rows, confound_rank : int
        How many rows had both views, and the rank of the confounds.
    """

    pvalues: Array
    sequential: pd.DataFrame
    overall: pd.DataFrame
    ranks: dict[str, int]
    n_rows: int
    confound_rank: int

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `sequential`."""
        return self.sequential.copy()

    def _parts(self) -> list[str | pd.DataFrame]:
        ranks = " and ".join(f"{view} (rank {rank:,})" for view, rank in self.ranks.items())
        less = f", less confounds of rank {self.confound_rank:,}" if self.confound_rank else ""
        heading = f"Wilks' tests of {ranks} on {self.n_rows:,} rows{less}"
        note = "Roy's p-value is only a lower bound."
        return [heading, self._conclusion(), self.sequential, self.overall, note]


def wilks_test(views: Views, confounds: Any = None, *, ordered: bool | None = None) -> WilksTest:
    """Test how many canonical correlations of two views are not zero, as R's `manova` would.

    The rows must be independent and about normal, which a sample of them is checked for. It takes
    one pass over any number of rows.

    Parameters
    ----------
    views : list, dict or Corpus
        Two views, in any form that `fit` takes.
    confounds : array, DataFrame or str, optional
        Columns to regress out of both views, or the name of a further view that holds them.
    ordered : bool, optional
        False if the rows' order means nothing. By default they are inspected, and a series is
        refused.

    Returns
    -------
    WilksTest

    Raises
    ------
    InputError
        If the rows have groups, are a series, or are too few for the views' ranks; if over 5% are
        copies; or if the same rows lie far out in both views.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> wilks_test(load_linnerud(return_X_y=True)).pvalues.round(2)
    array([0.06, 0.95, 0.77])
    """
    check_ordered(ordered)
    tested = TestedViews.of(views, confounds)
    _check_views(tested)
    parts = {"moments": JointMoments(tested.widths), "repeats": CountRepeats(tested.views)}
    samples = {"hashes": hash_sample(tested.corpus), "sample": spread_sample(tested.widths)}
    summary = tested.reduce(Together(parts | samples), "Covariances")
    n_rows, confound_rank = summary["moments"].n_rows, 0
    require_complete_rows(n_rows, tested.corpus)
    covariance = summary["moments"].covariance(list(tested.widths.values()))
    if tested.confounds:
        regression = Regression.on_last_view(covariance)
        covariance, confound_rank = regression.residual(covariance), regression.rank
    refuse_constant_views(tested.views, map(covariance.deviations, (0, 1)), tested.confounds)
    between = RidgeProblem(covariance).whitened([Setting.fixed(True, 0)] * 2)[2][0, 1]
    correlations, (p, q) = np.minimum(svdvals(between), 1), between.shape
    if (freedom := n_rows - 1 - confound_rank) <= p + q:
        less = f" and confounds of rank {confound_rank:,}" if confound_rank else ""
        raise InputError(
            f"views of ranks {p:,} and {q:,}{less} need at least {p + q + confound_rank + 2:,} "
            f"rows for these tests, but {n_rows:,} have every view; {_ADVICE}"
        )
    _check_rows(tested, summary, ordered)
    report_complete_rows(n_rows, tested.corpus)

    steps = range(len(correlations))
    rao = [f_tests.rao(correlations, p, q, freedom, step) for step in steps]
    table = _table(rao, component_index(len(rao))).rename(columns={"statistic": "wilks"})
    table.insert(0, "correlation", correlations)
    bartlett = [f_tests.bartlett(correlations, p, q, freedom, step) for step in steps]
    table[["chi2", "chi2_pvalue"]] = bartlett
    tests = f_tests.overall(correlations, p, q, freedom)
    overall = _table(list(tests.values()), pd.Index(tests, name="test"))
    ranks = dict(zip(tested.views, (p, q), strict=True))
    return WilksTest(table["pvalue"].to_numpy(), table, overall, ranks, n_rows, confound_rank)


def _check_views(tested: TestedViews) -> None:
    if len(tested.views) != 2:
        raise InputError(
            f"wilks_test takes two views, but got {listing(tested.views)}; name one as confounds, "
            "or use permutation_test with GCCA"
        )
    refuse_missing_cells(tested.specs, (), tested.confounds)
    if tested.corpus.has_groups:
        raise InputError(
            "the rows have groups, and Wilks' tests need independent rows; use permutation_test, "
            "which keeps groups together"
        )
    width = sum(tested.widths.values())
    if 6 * 8 * width**2 > local_memory():
        raise MemoryBudgetError(f"the covariances of {width:,} columns do not fit; {_ADVICE}")


def _check_rows(tested: TestedViews, summary: Mapping[str, Any], ordered: bool | None) -> None:
    """Refuse rows that depend on each other, or that are far from normal in a way that matters."""
    corpus = tested.corpus
    if tested.join:
        corpus = RowsInMemory(tested.join(corpus.first_rows(MOST_ORDERED_ROWS)), tested.specs)
    design = inspect_design(corpus, tested.confounds, ordered)
    units = independent_units(summary["hashes"].rows.complete(), tested.views)
    share_dependent = 1 - (units.max() + 1) / len(units) if len(units) else 0
    if copies := design.near_copies:
        share_near = (copies.n_rows - copies.n_sets) / min(len(corpus), MOST_COMPARED_ROWS)
        share_dependent = max(share_dependent, share_near)
    check_copies(max(summary["repeats"].share_copied, share_dependent))
    check_design(design)
    check_spread(summary["sample"].rows, tested.views, tested.confounds)


def _table(tests: list[f_tests.FTest], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(tests, index).assign(pvalue=[test.pvalue for test in tests])
