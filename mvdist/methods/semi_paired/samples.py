"""The rows that graphs, landmarks, anchors and matches are made from, drawn in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Chain, FeatureMap
from mvdist.features.nystroem import input_scaling
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.confounds import Residuals
from mvdist.methods.semi_paired.links import Ends, require_links
from mvdist.methods.semi_paired.settings import SemiPairedSettings
from mvdist.reductions.combined import OnLabelled, Together
from mvdist.reductions.samples import RowSample

SAMPLE_ROWS = 5000
# The most rows of a view for which exact graphs are allowed.
MOST_EXACT_ROWS = 10_000
ANCHOR_PAIRS = 2000
_LABELLED_ROWS = 1000


class Samples:
    """Dense rows of each view and of each link, drawn when they are first needed.

    They are sorted by their contents, so that a sample of all rows does not depend on their ids.
    Unless `blanks` is None, rows with a label that is not among the blanks are drawn too.
    """

    def __init__(
        self,
        passes: PassRunner,
        n_confounds: int,
        settings: SemiPairedSettings,
        blanks: tuple[Any, ...] | None = None,
    ) -> None:
        self._passes, self._views, self._n_confounds = passes, list(passes.views), n_confounds
        self._seed, self._blanks = settings.seed, blanks
        n_landmarks = max((kernel.n_landmarks for kernel in settings.kernels.values()), default=0)
        n_for_graphs = MOST_EXACT_ROWS if settings.graphs.route == "exact" else SAMPLE_ROWS
        self._size = max(len(self._views) * n_landmarks, n_for_graphs)

    @property
    def of_view(self) -> dict[int, Block]:
        """For each view, by position, rows that have it."""
        return self._drawn["views"]

    @property
    def of_link(self) -> dict[Ends, Block]:
        """For every two views, rows that have both."""
        return self._drawn["links"]

    @property
    def labelled(self) -> dict[int, Block]:
        """For each view, labelled rows that have it."""
        return self._drawn["labelled"]

    def values(self, view: int) -> Array:
        """Return one view's sampled values, (rows, columns and confounds)."""
        return self.of_view[view].values[self._views[view]]

    def residuals(self, view: int) -> Residuals:
        """Return the regression of one view's sample on its confounds."""
        return Residuals.fit(self.values(view), self._n_confounds)

    def without_confounds(self, view: int) -> Chain:
        """Return the map from a view's rows to its `residuals`, or no step if there are none."""
        return Chain((self.residuals(view),) if self._n_confounds else ())

    def geometry(self, view: int, scale: Scale) -> FeatureMap:
        """Return the map to the coordinates that distances are measured in.

        It comes from the sample and not from the moments, whose rounding could break a tie between
        neighbours in one way or the other.
        """
        residuals = self.without_confounds(view)
        scaling = input_scaling(residuals(self.values(view)), scale is True, "rbf")
        return Chain((*residuals.steps, scaling))

    @cached_property
    def _drawn(self) -> dict[str, dict[Any, Block]]:
        views = range(len(self._views))
        samplers: dict[str, dict[Any, Any]] = {
            "views": {view: self._sampler([view], self._size) for view in views},
            "links": {ends: self._sampler(ends, ANCHOR_PAIRS) for ends in combinations(views, 2)},
        }
        if self._blanks is not None:
            samplers["labelled"] = {
                view: OnLabelled(self._sampler([view], _LABELLED_ROWS), self._blanks)
                for view in views
            }
        together = Together({name: Together(parts) for name, parts in samplers.items()})
        require_local_memory(4 * together.summary_bytes)
        drawn = {
            name: {key: in_content_order(sample.rows) for key, sample in samples.items()}
            for name, samples in self._passes.run(together, "Sampling").items()
        }
        require_links(self._views, {ends: len(rows) for ends, rows in drawn["links"].items()})
        return drawn

    def _sampler(self, views: Sequence[int], limit: int) -> RowSample:
        widths = {self._views[view]: self._passes.widths[self._views[view]] for view in views}
        return RowSample(widths, min(limit, self._passes.n_rows), self._seed)


def in_content_order(rows: Block) -> Block:
    """Return the rows as dense arrays, in a random order that depends only on their values."""
    rows = rows.take(np.lexsort((rows.content_keys(), rows.content_keys(list(rows.values)))))
    values = {view: np.ascontiguousarray(dense(matrix)) for view, matrix in rows.values.items()}
    return replace(rows, values=values)
