"""The one pass of an adapter: the pairs' moments by fold, and samples of the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.moments import Moments
from mvdist.methods.semi_paired.alignment.link_sample import LinkSample
from mvdist.methods.semi_paired.moments import OnPairs
from mvdist.methods.semi_paired.samples import SAMPLE_ROWS, in_content_order
from mvdist.reductions.combined import OnViews, Together
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.presence import PartialRowsByFold
from mvdist.reductions.samples import RowSample

# The matrix of matches in float32, and what is made beside it.
_MATCHING_BYTES = 2**27


class SourceLink(NamedTuple):
    """A source's rows with the target's: a sample, and each fold's moments of [source, target]."""

    sample: LinkSample
    by_fold: list[Moments]


@dataclass(frozen=True)
class AdapterPass:
    """The pass over views of these `widths`, each of which is to be mapped into `target`."""

    widths: Mapping[str, int]
    target: str
    seed: int

    @property
    def bytes_needed(self) -> int:
        """About how much memory the summary and the fit of its maps take."""
        return 3 * self._reduction().summary_bytes + _MATCHING_BYTES

    def run(self, passes: PassRunner) -> tuple[int, int, dict[str, SourceLink]]:
        """Return how many rows have a view, how many have two or more, and each source's link."""
        summary = passes.run(self._reduction(), "Moments")
        (samples,) = summary["rows"].parts
        rows = {view: in_content_order(sample.rows) for view, sample in samples.items()}
        for view, block in rows.items():
            if not len(block):
                raise InputError(f"view {view!r} has no rows")
        values = [block.values[view] for view, block in rows.items()]
        refuse_constant_views(list(rows), [(some != some[0]).any(axis=0) for some in values], None)
        links = {}
        for source, pairs in summary["pairs"].items():
            both = {view: rows[view] for view in (source, self.target)}
            sample = LinkSample.of(in_content_order(pairs.rows), both, self.seed)
            links[source] = SourceLink(sample, [part[source] for part in summary["folds"].parts])
        return sum(summary["rows"].sizes), sum(summary["folds"].sizes), links

    def _reduction(self) -> Together:
        def sampler(widths: Mapping[str, int]) -> RowSample:
            return RowSample(widths, SAMPLE_ROWS, self.seed)

        linked = {
            source: {view: self.widths[view] for view in (source, self.target)}
            for source in self.widths
            if source != self.target
        }
        moments = {s: OnViews(JointMoments(both), tuple(both)) for s, both in linked.items()}
        rows = Together({view: sampler({view: width}) for view, width in self.widths.items()})
        return Together(
            {
                "folds": OnPairs(PartialRowsByFold(Together(moments), self.seed)),
                "pairs": Together({source: sampler(both) for source, both in linked.items()}),
                # With no fold kept apart, the wrapper only counts the rows that have a view.
                "rows": PartialRowsByFold(rows, self.seed, 0),
            }
        )
