"""How often held-out rows find their partners, under one model or with the gallery of another."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Mask, Positions
from mvdist.compute.partner_ranks import partner_ranks
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.features.search_space import SearchSpace
from mvdist.lifecycle.gate.comparison import Comparison, compare_accuracies
from mvdist.metrics.held_out_pairs import FEWEST_ROWS, Scores
from mvdist.model.embedding import Embedding

# Shared among the directions, so that the cost does not grow with the number of views.
_MOST_QUERIES = 5000


@dataclass(frozen=True)
class ScoredSample:
    """One model's `scores` of a sample of rows, and the `space` in which it searches them."""

    scores: Scores
    space: SearchSpace

    @classmethod
    def of(cls, embedding: Embedding, corpus: Corpus, rows: Block) -> Self:
        """Score these rows of the corpus."""
        return cls(embedding.scorer(corpus).scored(rows).values, embedding.search_space)

    def with_space(self, space: SearchSpace) -> Self:
        return replace(self, space=space)

    def vectors(self, view: str, rows: Positions | Mask) -> Array:
        return self.space.vectors(view, self.scores[view][rows])


class _Direction(NamedTuple):
    """The rows that seek from one view, and those searched in another, the partners first."""

    source: str
    target: str
    queries: Positions
    gallery: Positions


@dataclass(frozen=True)
class PartnerSearch:
    """The same queries and galleries for every model, so that their recalls can be compared.

    `groups` has each query's fold key. Queries with one key count as one draw.
    """

    directions: list[_Direction]
    groups: Keys

    @classmethod
    def among(cls, rows: Block, is_held_out: Mask, *models: ScoredSample) -> Self | None:
        """Let held-out rows seek their partners among all of these rows, in every direction.

        If the first model maps into one view's own space, only that view is searched.
        Return None if no pair of the views that all the models have is in enough held-out rows.
        """
        searchable = {
            # Of copies only the first takes part, or they would tie under every model.
            view: ~pd.Index(rows.digest(view)).duplicated()
            & np.all([~np.isnan(model.scores[view]).any(axis=1) for model in models], axis=0)
            for view in models[0].scores
            if all(view in model.scores for model in models)
        }
        paired = {
            (source, target): pairs
            for source, target in permutations(searchable, 2)
            if models[0].space.target in (None, target)
            and len(pairs := np.flatnonzero(searchable[source] & searchable[target] & is_held_out))
            >= FEWEST_ROWS
        }
        if not paired:
            return None
        directions, count = [], max(1, _MOST_QUERIES // len(paired))
        for turn, ((source, target), pairs) in enumerate(paired.items()):
            # Different rows for each direction tell more than the same ones.
            queries = np.roll(pairs, -turn * count)[:count]
            others = np.setdiff1d(np.flatnonzero(searchable[target]), queries)
            directions.append(_Direction(source, target, queries, np.r_[queries, others]))
        asking = np.concatenate([direction.queries for direction in directions])
        return cls(directions, rows.fold_keys()[asking])

    @property
    def n_gallery(self) -> int:
        """The most rows that any query is compared with."""
        return max(len(direction.gallery) for direction in self.directions)

    def hits(self, model: ScoredSample, indexed: ScoredSample | None = None) -> Mask:
        """Return which of a model's queries rank their partner first.

        The gallery has the vectors of the `indexed` model, or else its own.
        """
        ranks = [
            partner_ranks(model.vectors(source, queries), (indexed or model).vectors(target, rows))
            for source, target, queries, rows in self.directions
        ]
        return np.concatenate([both_ways[0] for both_ways in ranks]) == 1

    def compare(self, new_hits: Mask, old_hits: Mask, tolerance: float) -> Comparison:
        """Compare two recalls query by query. The margin is `tolerance` plus noise."""
        comparison = compare_accuracies(new_hits, old_hits, self.groups, tolerance)
        return replace(comparison, measure="recall@1")
