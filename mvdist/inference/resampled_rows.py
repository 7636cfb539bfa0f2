"""An estimator and its complete rows in memory, ready to be resampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from dask.utils import format_bytes
from sklearn.base import clone

from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views, named_views, view_rows
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.sources import SummarySource
from mvdist.errors import InputError, MemoryBudgetError, listing
from mvdist.features.maps import dense
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.inference.columns import centred, confound_basis, without_rounding
from mvdist.inference.exchange import Places
from mvdist.inference.tested_views import Design
from mvdist.linalg.covariance import Array
from mvdist.methods.kernel.kernel_cca import KernelCCA
from mvdist.methods.linear.cca import CCA
from mvdist.methods.linear.gcca import GCCA
from mvdist.methods.linear.rgcca import RGCCA
from mvdist.methods.linear.ridge_cca import RidgeCCA
from mvdist.methods.sparse.sparse_cca import SparseCCA
from mvdist.metrics.independent_rows import draws
from mvdist.metrics.train_overlap import require_groups
from mvdist.model.complete_rows import report_complete_rows
from mvdist.reductions.samples import RowSample

RESAMPLED = (CCA, RidgeCCA, GCCA, RGCCA, KernelCCA, SparseCCA)
# The rows as read, their residuals, a candidate's weighting of them, its deflation and its null.
_COPIES = 6


@dataclass(frozen=True)
class Study:
    """`rows` are sorted by their `groups`, which are numbered in a seeded order.

    `estimator` is an unfitted copy.
    """

    estimator: Any
    design: Design
    rows: Block
    groups: Places

    @classmethod
    def of(cls, estimator: Any, views: Views, confounds: Any, groups: Any, seed: int) -> "Study":
        design = _design(estimator, views, confounds, groups)
        own = clone(estimator)
        if "confounds" in own.get_params():
            own.set_params(confounds=design.confounds)
        if "partial_rows" in own.get_params():
            own.set_params(partial_rows=False)
        rows = _gathered(design)
        rows = rows.take(np.argsort(rows.ids, kind="stable"))
        numbers = draws(rows, design.views)
        numbers = np.random.default_rng(seed).permutation(numbers.max() + 1)[numbers]
        order = np.argsort(numbers, kind="stable")
        return cls(own, design, rows.take(order), numbers[order])

    @property
    def n_groups(self) -> int:
        return int(self.groups[-1]) + 1

    @cached_property
    def confounds(self) -> Array:
        """An orthonormal basis of the constant and the confounds."""
        name, none = self.design.confounds, np.zeros((len(self.rows), 0))
        return confound_basis(dense(self.rows.values[name]) if name else none)

    @cached_property
    def residuals(self) -> dict[str, Array]:
        """Of each tested view, on the constant and the confounds."""
        residuals = {}
        for view in self.design.views:
            own = centred(dense(self.rows.values[view]))
            residuals[view] = without_rounding(own - self.confounds @ (self.confounds.T @ own), own)
        refuse_constant_views(residuals, residuals.values(), self.design.confounds)
        return residuals

    @cached_property
    def corpus(self) -> ArrayCorpus:
        """What the estimator fits. One that cannot remove confounds gets the residuals."""
        by_itself = not self.design.confounds or "confounds" in self.estimator.get_params()
        values: Mapping[str, Any] = self.rows.values if by_itself else self.residuals
        views = {view: view_rows(view, own) for view, own in values.items()}
        return ArrayCorpus(AlignedRows(views, pd.Index(self.rows.ids), groups=self.rows.groups))

    @cached_property
    def settings(self) -> Any:
        return self.estimator._settings(self.estimator._runner(SummarySource(self.corpus)))

    @cached_property
    def model(self) -> Any:
        return clone(self.estimator).fit(self.corpus)

    def require_room(self, width: int) -> None:
        """For the rows as features of this total width."""
        _require_room(len(self.rows), width)

    def description(self) -> str:
        n_rows, rank = len(self.rows), self.confounds.shape[1] - 1
        groups = f" in {self.n_groups:,} groups" if self.n_groups < n_rows else ""
        less = f", less confounds of rank {rank:,}" if rank else ""
        method, views = type(self.estimator).__name__, listing(self.design.views)
        return f"{method} of {views} on {n_rows:,} rows{groups}{less}"


def _design(estimator: Any, views: Views, confounds: Any, groups: Any) -> Design:
    if not isinstance(estimator, RESAMPLED):
        known = ", ".join(own.__name__ for own in RESAMPLED)
        got = "a class" if isinstance(estimator, type) else f"a {type(estimator).__name__}"
        raise InputError(
            f"the estimator must be one of {known}, as in RidgeCCA(), but got {got}; other "
            "methods have no valid resampling, and RidgeCCA can test the same views"
        )
    own = getattr(estimator, "confounds", None)
    if not (own is None or confounds is None or (isinstance(confounds, str) and confounds == own)):
        raise InputError(f"the estimator removes the confounds {own!r} already; give them once")
    if confounds is not None and isinstance(estimator, KernelCCA):
        raise InputError(
            "KernelCCA would find the non-linear effects of confounds that a regression leaves, "
            "and call them significant; use RidgeCCA with confounds"
        )
    names = list(getattr(estimator, "views_", ()))
    if isinstance(views, list | tuple) and len(views) == len(names):
        views = named_views(views, names)
    design = Design.of(views, own if confounds is None else confounds, groups)
    require_groups(estimator, design.corpus)
    if names and (others := set(design.views) - set(names)):
        raise InputError(
            f"the model was fitted to the views {listing(names)}, and not to "
            f"{listing(sorted(others))}; leave those out, or pass an unfitted estimator"
        )
    return design


def _require_room(n_rows: int, width: int) -> None:
    # An id, a group and the hashes of a row take about as much as eight more columns.
    if (needed := 8 * n_rows * (width + 8)) > summary_budget():
        raise MemoryBudgetError(
            f"resampling holds every row in memory: {n_rows:,} rows of {width:,} columns take "
            f"{format_bytes(needed)}, and the limit is {format_bytes(summary_budget())}; use "
            "wilks_test, which takes any number of rows, or fewer rows, or raise the Dask setting "
            "mvdist.summary-budget"
        )
    require_local_memory(_COPIES * needed)


def _gathered(design: Design) -> Block:
    n_rows = design.corpus.n_rows
    _require_room(n_rows, sum(design.widths.values()))
    rows = design.summary(RowSample(design.widths, n_rows, 0), "Gathering rows").rows
    report_complete_rows(len(rows), design.corpus)
    return rows
