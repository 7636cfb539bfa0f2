"""Moments of the views after the wide ones have been narrowed, by either route."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mvdist.engine.memory import require_local_memory
from mvdist.fitting.fold_moments import FoldMoments, fold_moments, fold_moments_of, require_room
from mvdist.fitting.objective import Objective
from mvdist.fitting.wide.columns import Columns
from mvdist.fitting.wide.spans import RowSpan, Subspace
from mvdist.fitting.wide.subspaces import find_subspaces
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.reductions.samples import RowSample
from mvdist.selection.validation import Validation

# A fit in the span of the rows is dear, and this many held-out rows settle the shrinkage.
_ENOUGH_HELD_OUT = 600


class Narrowed(NamedTuple):
    moments: FoldMoments
    spans: Mapping[str, RowSpan | Subspace]


class InRowSpans:
    """Exact, since ridge weights are mixtures of the rows. The span says nothing of the pairing."""

    def __init__(self, columns: Columns, objective: Objective, wide: Sequence[str]) -> None:
        self._columns, self._objective = columns, objective
        self._narrowed: dict[tuple[Scale, ...], Narrowed] = {}
        passes, n_rows = columns.passes, columns.n_rows
        widths = {view: passes.all_views[view].width for view in columns.names}
        width = sum(n_rows if view in wide else own for view, own in widths.items())
        require_room(width, n_rows, objective.validate)
        sampling = RowSample(widths, n_rows, objective.seed, passes.corpus.row_bytes)
        require_local_memory(3 * sampling.summary_bytes)
        self._rows = passes.run(sampling, "Gathering rows", columns.names).rows

    def validation(self, scales: Mapping[str, Scale]) -> Validation:
        return self._objective.validation(self.narrowed(scales).moments, _ENOUGH_HELD_OUT)

    def narrowed(self, scales: Mapping[str, Scale]) -> Narrowed:
        if (key := tuple(scales.values())) not in self._narrowed:
            columns, values = self._columns, self._rows.values
            spans = {}
            for view, scale in scales.items():
                spreads = columns.deviations[view]
                factors = column_factors(spreads, scale)
                spans[view] = RowSpan(values[view], columns.means[view], spreads, factors)
            rows = replace(self._rows, values=values | {v: s.coordinates for v, s in spans.items()})
            moments = fold_moments_of(rows, self._objective.fold_seed, {}, columns.confounds)
            self._narrowed[key] = Narrowed(moments, spans)
        return self._narrowed[key]


class InSubspaces:
    """Subspaces are fitted to the pairing, so validation has its own, made without its fold."""

    def __init__(self, columns: Columns, training: Columns | None, objective: Objective) -> None:
        self._columns, self._training, self._objective = columns, training, objective

    def validation(self, scales: Mapping[str, Scale]) -> Validation:
        moments = self._narrow(
            self._training or self._columns, scales, self._objective.seed
        ).moments
        return self._objective.validation(moments)

    def narrowed(self, scales: Mapping[str, Scale]) -> Narrowed:
        return self._narrow(self._columns, scales, None)

    def _narrow(self, columns: Columns, scales: Mapping[str, Scale], seed: int | None) -> Narrowed:
        objective, passes = self._objective, columns.passes.uncached()
        spans = find_subspaces(columns, scales, objective.n_components, objective.seed)
        return Narrowed(fold_moments(passes, seed, spans, most_folds=1), spans)
