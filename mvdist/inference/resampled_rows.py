"""An estimator and its rows in memory, ready for a permutation test or a bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from dask.utils import format_bytes
from sklearn.base import clone

from mvdist.arrays import Array, Mask, Matrix, Positions, dense
from mvdist.data.block import Block
from mvdist.data.inputs import Views, named_views
from mvdist.data.similarities import with_linear_kernels
from mvdist.design.study import StudyDesign, find_design
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.rows_in_memory import RowsInMemory, only_views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, MemoryBudgetError, listing, warn
from mvdist.fitting.declared import Declaration
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.inference.columns import centred, confound_basis, regressed_out
from mvdist.inference.held_out_folds import for_judged_refit, for_refit, ordered_for, units_under
from mvdist.inference.layout import RowLayout
from mvdist.inference.row_scales import RowScale, find_row_scales
from mvdist.inference.tested_views import TestedViews
from mvdist.metrics.held_out_pairs import Pairs, pairs_among
from mvdist.metrics.row_sample import in_corpus_order
from mvdist.metrics.train_overlap import require_groups
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.missing_cells import for_fit
from mvdist.model.outcomes import OutcomeModel
from mvdist.model.residuals import regress_out_confounds
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.samples import SampleByPresence
from mvdist.reductions.usable_rows import UsableRows, count_views
from mvdist.retrieval.similarity import describe_non_model

# The rows as read, their residuals, a weighting of those, its deflation and its shuffles.
_COPIES = 6
FEWEST_PAIRS = 4


@dataclass(frozen=True)
class ResampledRows:
    """The rows that an estimator can use, sorted by their independent `groups`.

    The groups are numbered in a seeded random order, or those of a series in its order.
    `estimator` is an unfitted copy. If it gives no `declaration` of its problem, a resample has to
    fit it again. The confounds include any `strata`, and the batches that the `design` has.
    """

    estimator: SharedSpace
    declaration: Declaration | None
    tested: TestedViews
    block: Block
    groups: Positions
    strata: Positions | None
    design: StudyDesign

    @classmethod
    def read(
        cls,
        estimator: SharedSpace | OutcomeModel,
        views: Views,
        confounds: Any = None,
        groups: Any = None,
        seed: int = 0,
        y: Any = None,
        strata: Any = None,
        ordered: bool | None = None,
    ) -> "ResampledRows":
        """Check a user's arguments, read the rows in one pass, and find how they are related."""
        ordered = ordered_for(estimator, ordered)
        tested = _tested_views(estimator, views, confounds, groups, y, strata)
        if isinstance(estimator, OutcomeModel):
            estimator, corpus = estimator.as_shared_space(tested.corpus, tested.views)
            outcome = tuple(corpus.views.keys() - tested.corpus.views.keys())
            tested = replace(tested, corpus=corpus, views=tested.views + outcome)
        n_rows, width = tested.corpus.n_rows, sum(tested.widths.values())
        require_room(n_rows, width)
        block = tested.reduce(SampleByPresence(n_rows, width), "Gathering rows").rows
        block = in_corpus_order(block, tested.corpus)
        strata, block = tested.strata_of(block), only_views(block, list(tested.specs))
        is_usable = _usable_rows(estimator, block, tested)
        block, strata = block.take(is_usable), None if strata is None else strata[is_usable]
        if strata is not None:
            tested, block = tested.with_confounds(block, _indicators(strata, width))
        design = find_design(with_linear_kernels(block, tested.specs), tested.confounds, ordered)
        if design.batches:
            tested, block = tested.with_confounds(block, design.batches.columns(block.ids))
        order, units = _order_by_group(block, tested.views, design, seed)
        block, strata = block.take(order), None if strata is None else strata[order]

        estimator, declaration = clone(estimator), None
        if "confounds" in estimator.get_params():
            estimator.set_params(confounds=tested.confounds)
        if estimator.tags.declares_problem and block.is_complete().all():
            passes = PassRunner.of(RowsInMemory(block, tested.specs), tested.confounds)
            declaration = estimator.resampling_problem(passes)
        return cls(estimator, declaration, tested, block, units, strata, design)

    @property
    def n_groups(self) -> int:
        return int(self.groups[-1]) + 1

    @cached_property
    def corpus(self) -> RowsInMemory:
        """All the rows, with the groups that were given or found."""
        return for_refit(self.design.grouped(self.block), self.tested.specs, self.design)

    @cached_property
    def model(self) -> SharedSpace:
        """The estimator fitted to all the rows."""
        return self.fit(self.corpus)

    @cached_property
    def layout(self) -> RowLayout:
        name, none = self.tested.confounds, np.zeros((len(self.block), 0))
        basis = confound_basis(dense(self.block.values[name]) if name else none)
        return RowLayout(self.groups, basis, self.strata, self.design.series is not None)

    @cached_property
    def columns(self) -> dict[str, Matrix]:
        """Each view as the estimator models it: after `preprocess`, which sees no other view."""
        has_gaps = any(spec.missing_cells for spec in self.tested.specs.values())
        if getattr(self.estimator, "preprocess", None) is None and not has_gaps:
            return self.block.values
        return self.model.fitted_.preprocessing_for(self.corpus).applied(self.block).values

    @cached_property
    def residuals(self) -> dict[str, Array]:
        """Each tested view, less its mean and the confounds. Every row must have every view."""
        residuals = {
            view: regressed_out(centred(dense(self.columns[view])), self.layout.confounds)
            for view in self.tested.views
        }
        refuse_constant_views(residuals, residuals.values(), self.tested.confounds)
        return residuals

    @cached_property
    def scales(self) -> dict[str, RowScale]:
        """The scale of the rows in each view of a series that has one."""
        if not self.layout.is_series:
            return {}
        views = {view: self.columns[view] for view in self.tested.views}
        return find_row_scales(views, self.block.present, self.layout.confounds)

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

    def linked_pairs(self, model: SharedSpace, among: Mask) -> Pairs:
        """Return those of the `pairs` among these rows that a fitted model links."""
        links = set(map(frozenset, model.linked_pairs_))
        return {pair: sides for pair, sides in self.pairs(among).items() if {*pair} in links}

    def subset(self, positions: Positions) -> RowsInMemory:
        """Return these rows, which may repeat, with groups that a refit's folds keep together."""
        block = self.block.take(positions)
        groups = self.groups[positions].astype(str).astype(object)
        block = replace(block, ids=np.arange(len(block)), groups=groups)
        return for_judged_refit(block, self.corpus.views, self.design)

    def fit(self, corpus: RowsInMemory) -> SharedSpace:
        """Return a copy of the estimator, fitted to these rows with the confounds removed."""
        if "confounds" in self.estimator.get_params() or not self.tested.confounds:
            return clone(self.estimator).fit(corpus)
        residuals, confounding = regress_out_confounds(PassRunner.of(corpus, self.tested.confounds))
        rows = for_refit(residuals.first_rows(len(corpus)), residuals.views, self.design)
        model = clone(self.estimator).fit(rows)
        # Residuals depend on each other across folds, which would flatter `cv_correlations`.
        whole = replace(
            model.fitted_, views=corpus.views, confounding=confounding, cv_correlations=None
        )
        return model.restore(whole.state())

    def count_used(self) -> tuple[int, int]:
        """Return how many rows and groups the fit used. Some methods skip a row with one view."""
        if self.model.n_rows_ >= len(self.block):
            return len(self.block), self.n_groups
        is_paired = count_views(only_views(self.block, self.tested.views)) > 1
        return self.model.n_rows_, len(np.unique(self.groups[is_paired])) or self.n_groups

    def description(self, counts: tuple[int, int] | None = None) -> str:
        """Return the method, views, rows and confounds in words. `counts` are rows and groups."""
        n_rows, n_groups = counts or (len(self.block), self.n_groups)
        rank = self.layout.confounds.shape[1] - 1
        groups = f" in {n_groups:,} groups" if n_groups < n_rows else ""
        less = f", less confounds of rank {rank:,}" if rank else ""
        method = getattr(self.estimator, "method_name", type(self.estimator).__name__)
        return f"{method} of {listing(self.tested.views)} on {n_rows:,} rows{groups}{less}"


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
    estimator: SharedSpace | OutcomeModel,
    views: Views,
    confounds: Any,
    groups: Any,
    y: Any,
    strata: Any,
) -> TestedViews:
    if not isinstance(estimator, SharedSpace | OutcomeModel):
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
    tested = TestedViews.of(views, confounds, groups, y, not estimator.tags.needs_labels, strata)
    if fitted:
        require_groups(fitted, tested.corpus)
        if others := set(tested.views) - set(fitted.views):
            raise InputError(
                f"the model was fitted to the views {listing(fitted.views)}, and not to "
                f"{listing(sorted(others))}; leave those out, or pass an unfitted estimator"
            )
    corpus = for_fit(estimator, tested.corpus, tested.confounds)
    return replace(tested, corpus=estimator.with_checked_kernels(corpus, list(tested.views)))


def _usable_rows(estimator: SharedSpace, block: Block, tested: TestedViews) -> Mask:
    """Return the rows that the estimator may learn from, and warn of the others."""
    passes = PassRunner.of(RowsInMemory(block, tested.specs), tested.confounds)
    if not estimator.uses_partial_rows(passes):
        report_complete_rows(int(block.is_complete().sum()), tested.corpus)
        return block.is_complete()
    usable = UsableRows(1, tested.confounds).mask(block)
    if not usable.any():
        raise InputError(f"none of the {len(block):,} rows has a view and any confounds")
    if not usable.all():
        lacked = "the confounds or every view" if tested.confounds else "every view"
        warn(f"left out {np.sum(~usable):,} of {len(block):,} rows, which lack {lacked}")
    return usable


def _indicators(strata: Positions, width: int) -> Array:
    """Return a 0/1 column for each stratum, if there is room beside `width` other columns."""
    if n_lacking := int(np.sum(strata < 0)):
        raise InputError(
            f"{n_lacking:,} of the {len(strata):,} rows have no stratum; give every row one"
        )
    present = np.unique(strata)
    if len(present) == len(strata):
        raise InputError("strata differ in every row, as ids do; give each row's site or type")
    require_room(len(strata), width + len(present))
    return np.equal.outer(strata, present).astype(np.float64)


def _order_by_group(
    block: Block, views: Sequence[str], design: StudyDesign, seed: int
) -> tuple[Positions, Positions]:
    """Return the positions that sort the rows by group, and the sorted rows' groups."""
    order = np.arange(len(block)) if design.series else np.argsort(block.ids, kind="stable")
    units = units_under(design, block.take(order), views)
    if not design.series:
        units = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    return order[np.argsort(units, kind="stable")], np.sort(units)
