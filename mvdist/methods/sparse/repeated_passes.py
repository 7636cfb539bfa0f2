"""The hundreds of passes that stand in for a covariance too large to hold."""

from functools import cached_property

from mvdist.data.block import Block, concatenate
from mvdist.engine.memory import summary_budget
from mvdist.engine.passes import Reduction, Summary
from mvdist.engine.runner import PassRunner

# The share of the summary budget that the rows may take.
_SHARE_FOR_ROWS = 1 / 8


class RepeatedPasses:
    """Runs reductions over the training rows, which it reads only once if they are small.

    For a study of a few hundred rows, reading them and hashing them into folds would cost more than
    the products do.
    """

    def __init__(self, passes: PassRunner) -> None:
        self.confounds, self.widths, self.n_rows = passes.confounds, passes.widths, passes.n_rows
        self._passes = passes.uncached()

    def run(self, reduction: Reduction[Summary], title: str) -> Summary:
        """Return the reduction's summary of all rows. `title` is the caption of any pass."""
        if self.rows is None:
            return self._passes.run(reduction, title)
        return reduction.summarise(self.rows)

    @cached_property
    def rows(self) -> Block | None:
        """All rows, or None if they are too large to keep."""
        if self.n_rows * self._passes.row_bytes > _SHARE_FOR_ROWS * summary_budget():
            return None
        return concatenate(self._passes.map_blocks(Block.with_digests, "Reading rows"))
