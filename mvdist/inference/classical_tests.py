"""Wilks' sequential tests and the four overall tests, from one pass of moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.inputs import Views
from mvdist.engine.memory import local_memory
from mvdist.errors import InputError, MemoryBudgetError, listing, warn
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.inference import wilks
from mvdist.inference.printed import Printed, components, leading_run
from mvdist.inference.tested_views import Design
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.decompositions import svdvals
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.metrics.independent_rows import draws, glancing
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.reductions.combined import Together
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.repeats import CountRepeats

_INSTEAD = "use permutation_test with RidgeCCA"
# This share of copies overstates the evidence by about a tenth.
_MOST_COPIES = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class WilksTest(Printed):
    """What `wilks_test` found.

    Attributes
    ----------
    sequential : row k tests that the k-th and all later correlations are zero, by Rao's `F` and by
        Bartlett's `chi2`
    overall : Wilks, Pillai, Hotelling-Lawley and Roy, which test that all are zero
    ranks, n_rows, confound_rank : what the degrees of freedom were made of
    """

    sequential: pd.DataFrame
    overall: pd.DataFrame
    ranks: dict[str, int]
    n_rows: int
    confound_rank: int

    @property
    def pvalues(self) -> Array:
        return self.sequential["pvalue"].to_numpy()

    def n_significant(self, level: float = 0.05) -> int:
        """How many components pass before the first that does not."""
        return leading_run(self.pvalues, level)

    def to_frame(self) -> pd.DataFrame:
        return self.sequential.copy()

    def _parts(self) -> list[str | pd.DataFrame]:
        ranks = " and ".join(f"{view} (rank {rank:,})" for view, rank in self.ranks.items())
        less = f", less confounds of rank {self.confound_rank:,}" if self.confound_rank else ""
        return [
            f"Wilks' tests of {ranks} on {self.n_rows:,} rows{less}",
            f"Significant at the 5% level: {self.n_significant()} of {len(self.sequential)} "
            "components",
            self.sequential,
            self.overall,
            "Roy's p-value is only a lower bound.",
        ]


def wilks_test(views: Views, confounds: Any = None) -> WilksTest:
    """Test how many canonical correlations of two views are not zero, as R's `manova` would.

    The rows must be independent and about normal, and more than the views' ranks together.
    It takes one pass over any number of rows.

    Parameters
    ----------
    views : two views, as for `fit`
    confounds : an array, a DataFrame by id or the name of a further view, to regress out of both
    """
    design = Design.of(views, confounds)
    _check(design)
    both = {"moments": JointMoments(design.widths), "repeats": CountRepeats(design.views)}
    found = design.summary(Together(both | {"rows": glancing(design.corpus)}), "Covariances")
    n_rows, confound_rank = found["moments"].n_rows, 0
    require_complete_rows(n_rows, design.corpus)
    covariance = found["moments"].covariance(list(design.widths.values()))
    if design.confounds:
        regression = Regression.on_last_view(covariance)
        covariance, confound_rank = regression.residual(covariance), regression.rank
    refuse_constant_views(design.views, map(covariance.deviations, (0, 1)), design.confounds)
    correlations, (p, q) = _correlations(covariance)
    freedom = n_rows - 1 - confound_rank
    if freedom <= p + q:
        less = f" and confounds of rank {confound_rank:,}" if confound_rank else ""
        raise InputError(
            f"views of ranks {p:,} and {q:,}{less} need at least {p + q + confound_rank + 2:,} "
            f"rows for these tests, but {n_rows:,} have every view; {_INSTEAD}"
        )
    rows = found["rows"].rows.complete()
    sharing = 1 - (draws(rows, design.views).max(initial=-1) + 1) / len(rows) if len(rows) else 0
    _check_copies(max(found["repeats"].share_copied, sharing))
    report_complete_rows(n_rows, design.corpus)
    overall = wilks.overall(correlations, p, q, freedom)
    return WilksTest(
        _sequential(correlations, p, q, freedom),
        _table(list(overall.values()), pd.Index(overall, name="test")),
        dict(zip(design.views, (p, q), strict=True)),
        n_rows,
        confound_rank,
    )


def _check(design: Design) -> None:
    if len(design.views) != 2:
        raise InputError(
            f"wilks_test takes two views, but got {listing(design.views)}; name one as confounds, "
            "or use permutation_test with GCCA"
        )
    if design.corpus.has_groups:
        raise InputError(
            "the rows have groups, and Wilks' tests need independent rows; use permutation_test, "
            "which keeps groups together"
        )
    width = sum(design.widths.values())
    if 6 * 8 * width**2 > local_memory():
        raise MemoryBudgetError(f"the covariances of {width:,} columns do not fit; {_INSTEAD}")


def _check_copies(share: float) -> None:
    found = f"{100 * share:.2g}% of the rows are copies of other rows, in one view or both"
    if share > _MOST_COPIES:
        raise InputError(
            f"{found}, and Wilks' tests need independent rows; drop the copies, or use "
            "permutation_test, which keeps them together"
        )
    if share:
        warn(f"{found}, which makes the p-values a little too small")


def _correlations(covariance: Covariance) -> tuple[Array, tuple[int, int]]:
    between = RidgeProblem(covariance).whitened([Setting.fixed(True, 0)] * 2)[2][0, 1]
    return np.minimum(svdvals(between), 1), between.shape


def _sequential(correlations: Array, p: int, q: int, freedom: int) -> pd.DataFrame:
    steps = range(len(correlations))
    tests = [wilks.wilks(correlations, p, q, freedom, step) for step in steps]
    table = _table(tests, components(len(tests))).rename(columns={"statistic": "wilks"})
    table.insert(0, "correlation", correlations)
    table[["chi2", "chi2_pvalue"]] = [wilks.bartlett(correlations, p, q, freedom, k) for k in steps]
    return table


def _table(tests: list[wilks.FTest], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(tests, index).assign(pvalue=[own.pvalue for own in tests])
