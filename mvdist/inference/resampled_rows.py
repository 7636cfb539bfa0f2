"""An estimator and its rows in memory, ready for a permutation test or a bootstrap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from dask.utils import format_bytes
from sklearn.base import clone

from mvdist.arrays import Array, Mask, Positions, dense
from mvdist.data.block import Block
from mvdist.data.inputs import Views, named_views
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, MemoryBudgetError, listing, warn
from mvdist.fitting.declared import Declaration
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.inference.columns import centred, confound_basis, regressed_out
from mvdist.inference.tested_views import TestedViews
from mvdist.metrics.held_out_pairs import Pairs, pairs_among
from mvdist.metrics.independent_rows import independent_units
from mvdist.metrics.row_sample import RowsInMemory
from mvdist.metrics.train_overlap import require_groups
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.residuals import regress_out_confounds
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.samples import SampleByPresence
from mvdist.retrieval.similarity import describe_non_model

# The rows as read, their residuals, a weighting of those, its deflation and its shuffles.
_COPIES = 6
FEWEST_PAIRS = 4


@dataclass(frozen=True)
class ResampledRows:
    """The rows that an estimator can use, sorted by their independent `groups`.

    The groups are numbered in a seeded random order. `estimator` is an unfitted copy. If it gives
    no `declaration` of its problem, a resample has to fit it again.
    """

    estimator: SharedSpace
    declaration: Declaration | None
    tested: TestedViews
    block: Block
    groups: Positions

    @classmethod
    def read(
        cls,
        estimator: SharedSpace,
        views: Views,
        confounds: Any = None,
        groups: Any = None,
        seed: int = 0,
        y: Any = None,
    ) -> "ResampledRows":
        """Check a user's arguments, and read the rows in one pass."""
        tested = _tested_views(estimator, views, confounds, groups, y)
        estimator, tags, n_rows = clone(estimator), estimator.tags, tested.corpus.n_rows
        if "confounds" in estimator.get_params():
            estimator.set_params(confounds=tested.confounds)
        require_room(n_rows, width := sum(tested.widths.values()))
        block = tested.reduce(SampleByPresence(n_rows, width), "Gathering rows").rows
        declaration = None
        if tags.declares_problem:
            passes = PassRunner.of(RowsInMemory(block, tested.specs), tested.confounds)
            declaration = estimator.resampling_problem(passes)
        if declaration is None and (tags.partial_rows or tags.needs_labels):
            block = block.take(_has_a_view_and_confounds(block, tested))
        else:
            block = block.complete()
            report_complete_rows(len(block), tested.corpus)
        block = block.take(np.argsort(block.ids, kind="stable"))
        units = independent_units(block, tested.views)
        units = np.random.default_rng(seed).permutation(units.max() + 1)[units]
        order = np.argsort(units, kind="stable")
        return cls(estimator, declaration, tested, block.take(order), units[order])

    @property
    def n_groups(self) -> int:
        return int(self.groups[-1]) + 1

    @cached_property
    def corpus(self) -> RowsInMemory:
        return RowsInMemory(self.block, self.tested.specs)

    @cached_property
    def model(self) -> SharedSpace:
        """The estimator fitted to all the rows."""
        return self.fit(self.corpus)

    @cached_property
    def confounds(self) -> Array:
        """An orthonormal basis of the constant and the confounds."""
        name, none = self.tested.confounds, np.zeros((len(self.block), 0))
        return confound_basis(dense(self.block.values[name]) if name else none)

    @cached_property
    def residuals(self) -> dict[str, Array]:
        """Each tested view, less its mean and the confounds. Every row must have every view."""
        residuals = {
            view: regressed_out(centred(dense(self.block.values[view])), self.confounds)
            for view in self.tested.views
        }
        refuse_constant_views(residuals, residuals.values(), self.tested.confounds)
        return residuals

    @cached_property
    def n_paired_groups(self) -> int:
        """How many groups pair the two views that have the most pairs."""
        counts = (len(np.unique(self.groups[first])) for first, _ in self.pairs().values())
        return max(counts, default=0)

    def pairs(self, among: Mask | bool = True) -> Pairs:
        """Return which of these rows pair each two views, by class if the estimator needs that."""
        present = {view: self.block.present[view] & among for view in self.tested.views}
        pairs = pairs_among(present, fewest=FEWEST_PAIRS)
        if not self.estimator.tags.needs_labels:
            return pairs
        # Rows that are matched by class are exchanged singly, so a group may give only one.
        is_first = np.diff(self.groups, prepend=-1) > 0
        singles = {view: has & is_first for view, has in present.items()}
        return pairs_among(singles, self.block.labels, FEWEST_PAIRS) | pairs

    def subset(self, positions: Positions) -> RowsInMemory:
        """Return these rows, which may repeat, with groups that a refit's folds keep together."""
        block = self.block.take(positions)
        groups = self.groups[positions].astype(str).astype(object)
        return RowsInMemory(
            replace(block, ids=np.arange(len(block)), groups=groups), self.corpus.views
        )

    def fit(self, corpus: RowsInMemory) -> SharedSpace:
        """Return a copy of the estimator, fitted to these rows with the confounds removed."""
        if "confounds" in self.estimator.get_params() or not self.tested.confounds:
            return clone(self.estimator).fit(corpus)
        residuals, confounding = regress_out_confounds(PassRunner.of(corpus, self.tested.confounds))
        rows = RowsInMemory(residuals.first_rows(len(corpus)), residuals.views)
        model = clone(self.estimator).fit(rows)
        # Residuals depend on each other across folds, which would flatter `cv_correlations`.
        whole = replace(
            model.fitted_, views=corpus.views, confounding=confounding, cv_correlations=None
        )
        return model.restore(whole.state())

    def description(self) -> str:
        n_rows, rank = len(self.block), self.confounds.shape[1] - 1
        groups = f" in {self.n_groups:,} groups" if self.n_groups < n_rows else ""
        less = f", less confounds of rank {rank:,}" if rank else ""
        method, views = type(self.estimator).__name__, listing(self.tested.views)
        return f"{method} of {views} on {n_rows:,} rows{groups}{less}"


def require_room(n_rows: int, width: int) -> None:
    """Raise unless so many rows of this total width can be resampled in memory."""
    # An id, a group and the hashes of a row take about as much as eight more columns.
    if (needed := 8 * n_rows * (width + 8)) > summary_budget():
        raise MemoryBudgetError(
            f"resampling holds every row in memory: {n_rows:,} rows of {width:,} columns take "
            f"{format_bytes(needed)}, and the limit is {format_bytes(summary_budget())}; use "
            "wilks_test, which takes any number of rows, or fewer rows, or raise the Dask setting "
            "mvdist.summary-budget"
        )
    require_local_memory(_COPIES * needed)


def _tested_views(
    estimator: SharedSpace, views: Views, confounds: Any, groups: Any, y: Any
) -> TestedViews:
    if not isinstance(estimator, SharedSpace):
        raise InputError(
            "the estimator must fit a shared space, as RidgeCCA() does, but got "
            f"{describe_non_model(estimator)}"
        )
    named = getattr(estimator, "confounds", None)
    if confounds is None:
        confounds = named
    elif not (named is None or (isinstance(confounds, str) and confounds == named)):
        raise InputError(f"the estimator removes the confounds {named!r} already; give them once")
    fitted = getattr(estimator, "fitted_", None)
    if fitted and isinstance(views, list | tuple) and len(views) == len(fitted.views):
        views = named_views(views, list(fitted.views))
    tested = TestedViews.of(views, confounds, groups, y, not estimator.tags.needs_labels)
    if fitted:
        require_groups(fitted, tested.corpus)
        if others := set(tested.views) - set(fitted.views):
            raise InputError(
                f"the model was fitted to the views {listing(fitted.views)}, and not to "
                f"{listing(sorted(others))}; leave those out, or pass an unfitted estimator"
            )
    return tested


def _has_a_view_and_confounds(block: Block, tested: TestedViews) -> Mask:
    usable = np.any([block.present[view] for view in tested.views], axis=0)
    if tested.confounds:
        usable &= block.present[tested.confounds]
    if not usable.any():
        raise InputError(f"none of the {len(block):,} rows has a view and any confounds")
    if not usable.all():
        lacked = "the confounds or every view" if tested.confounds else "every view"
        warn(f"left out {np.sum(~usable):,} of {len(block):,} rows, which lack {lacked}")
    return usable
