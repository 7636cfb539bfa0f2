"""Keep an index usable: turn a candidate's vectors onto an earlier version's, and test them."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.block import Block
from mvdist.features.search_space import SearchSpace
from mvdist.lifecycle.gate.retrieval import PartnerSearch, ScoredSample
from mvdist.linalg.procrustes import procrustes
from mvdist.metrics.held_out_pairs import usable

# The loss of recall@1 from which it is time to embed again.
_ALLOWED_LOSS = 0.02


@dataclass(frozen=True)
class IndexRecall:
    """How well a candidate's queries search the vectors of an earlier `version`.

    Attributes
    ----------
    embed_again : whether they cannot, or lose too much against either of the last two recalls
    recall : their recall@1 there, or None if they cannot search them
    earlier_recall : that of the earlier version's own queries
    own_recall : theirs among the candidate's own vectors, which embedding again would give
    n_gallery : among how many rows the partners were sought
    """

    version: int
    embed_again: bool
    recall: float | None = None
    earlier_recall: float | None = None
    own_recall: float | None = None
    n_gallery: int | None = None


def turned_space(
    new: ScoredSample, old: ScoredSample, rows: Block, is_held_out: Mask
) -> SearchSpace | None:
    """Return the new model's space, rotated so that its vectors are nearest to the old model's.

    Return None if no rotation lets them be compared, as after a change of width. Both models have
    scored the `rows`.
    """
    views = [view for view in new.scores if view in old.scores]
    scored = usable({view: old.scores[view] for view in views}, new.scores)
    shared = {view: has for view, has in scored.items() if has.any()}
    if not shared or new.space.width != old.space.width:
        return None
    if not new.space.rotatable:
        is_same = any(
            np.allclose(new.vectors(view, has), old.vectors(view, has))
            for view, has in shared.items()
        )
        return new.space if is_same else None
    if not _can_take_metric(new, old.space, PartnerSearch.among(rows, is_held_out, new)):
        return None
    unturned = replace(new.space, metric=old.space.metric, rotation=None)
    cross_products = [
        unturned.coordinates(view, new.scores[view][has]).T
        @ old.space.coordinates(view, old.scores[view][has])
        for view, has in shared.items()
    ]
    return replace(unturned, rotation=procrustes(np.sum(cross_products, axis=0)))


def index_recall(
    new: ScoredSample, indexed: ScoredSample, version: int, search: PartnerSearch
) -> IndexRecall:
    """Search the vectors of the `indexed` model, which is that `version`, with the new queries."""
    across, earlier, own = search.hits(new, indexed), search.hits(indexed), search.hits(new)
    embed_again = any(_loses_much(search, across, hits) for hits in (earlier, own))
    recall, earlier_recall, own_recall = (float(hits.mean()) for hits in (across, earlier, own))
    return IndexRecall(version, embed_again, recall, earlier_recall, own_recall, search.n_gallery)


def _can_take_metric(new: ScoredSample, old: SearchSpace, search: PartnerSearch | None) -> bool:
    """An index is built for one metric, so a fit near the border between two must not swap them."""
    metrics = {new.space.metric, old.metric}
    if len(metrics) == 1 or "hamming" in metrics:
        return len(metrics) == 1
    kept = new.with_space(replace(new.space, metric=old.metric))
    return not (search and _loses_much(search, search.hits(kept), search.hits(new)))


def _loses_much(search: PartnerSearch, hits: Mask, usual_hits: Mask) -> bool:
    comparison = search.compare(hits, usual_hits, tolerance=0)
    return comparison.current - comparison.candidate > max(_ALLOWED_LOSS, comparison.margin)
