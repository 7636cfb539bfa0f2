"""How many rows have each combination of views."""

from collections import Counter
from dataclasses import dataclass

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.data.store.stored import StoredCorpus
from mvdist.engine.passes import reduce
from mvdist.metrics.row_sample import blocks_to_read

Overlaps = Counter[tuple[str, ...]]


def count_overlaps(corpus: Corpus) -> tuple[Overlaps, int]:
    """Return how many rows have each set of views, and how many rows were looked at."""
    views = list(corpus.views)
    if isinstance(corpus, StoredCorpus):
        counts: Overlaps = Counter()
        for segment in corpus.manifest.segments:
            for pattern, count in segment.patterns.items():
                counts[tuple(view for view in views if view in pattern.split("/"))] += count
        return +counts, corpus.n_rows
    read = blocks_to_read(corpus)
    return reduce(read, views, CountOverlaps(tuple(views)), "Counting rows"), read.n_rows


@dataclass(frozen=True)
class CountOverlaps:
    views: tuple[str, ...]
    summary_bytes: int = 2**16
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Overlaps:
        found = patterns_in(block, self.views)
        return Counter({tuple(names): int(rows.sum()) for names, rows in found})

    def merge(self, first: Overlaps, second: Overlaps) -> Overlaps:
        return first + second
