"""The rows that graphs, landmarks and anchors are made from, drawn in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.features.maps import FeatureMap, dense
from mvdist.features.nystroem import input_scaling
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.evidence import require_links
from mvdist.methods.semi_paired.links import Ends
from mvdist.methods.semi_paired.plan import Plan
from mvdist.reductions.combined import OnLabelled, Together
from mvdist.reductions.samples import RowSample

SAMPLE_ROWS = 5000
# The most rows of a view for which exact graphs are the default, and for which they are allowed.
USUAL_EXACT_ROWS = 3000
MOST_EXACT_ROWS = 10_000
ANCHOR_PAIRS = 2000
_LABELLED_ROWS = 1000


class Samples:
    """Rows of each view and of each link and, if `blanks` is not None, labelled rows of each view.

    The pass is made when they are first needed. They are sorted by their contents, so that a sample
    of all rows does not depend on their ids.
    """

    def __init__(
        self, corpus: Corpus, plan: Plan, at_least: int = 0, blanks: tuple[Any, ...] | None = None
    ) -> None:
        self.views, self._corpus = list(corpus.views), corpus
        self._seed, self._blanks = plan.seed, blanks
        self._size = max(at_least, MOST_EXACT_ROWS if plan.graphs.route == "exact" else SAMPLE_ROWS)

    @property
    def of_view(self) -> dict[int, Block]:
        return self._drawn["views"]

    @property
    def of_link(self) -> dict[Ends, Block]:
        return self._drawn["links"]

    @property
    def labelled(self) -> dict[int, Block]:
        return self._drawn["labelled"]

    def values(self, view: int) -> np.ndarray:
        return self.of_view[view].values[self.views[view]]

    def geometry(self, view: int, scale: Scale) -> FeatureMap:
        """The coordinates that distances are measured in.

        They come from the sample and not from the moments, whose rounding could break a tie
        between neighbours in one way or the other.
        """
        return input_scaling(self.values(view), scale is True, "rbf")

    @cached_property
    def _drawn(self) -> dict[str, dict[Any, Block]]:
        views = range(len(self.views))
        parts: dict[str, dict[Any, Any]] = {
            "views": {view: self._sampling([view], self._size) for view in views},
            "links": {ends: self._sampling(ends, ANCHOR_PAIRS) for ends in combinations(views, 2)},
        }
        if self._blanks is not None:
            parts["labelled"] = {
                view: OnLabelled(self._sampling([view], _LABELLED_ROWS), self._blanks)
                for view in views
            }
        together = Together({name: Together(own) for name, own in parts.items()})
        require_local_memory(4 * together.summary_bytes)
        found = reduce(self._corpus, self.views, together, "Sampling")
        require_links(self.views, {ends: len(own.rows) for ends, own in found["links"].items()})
        return {
            name: {key: _sorted(sample.rows) for key, sample in own.items()}
            for name, own in found.items()
        }

    def _sampling(self, views: Sequence[int], limit: int) -> RowSample:
        names = [self.views[view] for view in views]
        widths = {name: self._corpus.views[name].width for name in names}
        return RowSample(widths, min(limit, self._corpus.n_rows), self._seed)


def _sorted(rows: Block) -> Block:
    rows = rows.take(np.lexsort((rows.content_keys(), rows.content_keys(list(rows.values)))))
    values = {view: np.ascontiguousarray(dense(own)) for view, own in rows.values.items()}
    return replace(rows, values=values)
