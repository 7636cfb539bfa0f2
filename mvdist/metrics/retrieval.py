"""How well each view finds its partners, and its class, in another."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.metrics.rankings import (
    PartnerRanks,
    average_precisions,
    chance_average_precision,
    chance_reciprocal_rank,
)
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, Together
from mvdist.retrieval.similarity import Similarity

Direction = tuple[str, str]
# The measure, its value and its chance level, and how many queries and gallery rows gave it.
Measure = tuple[str, float, float, int, int]

COLUMNS = ["source", "target", "measure", "value", "chance", "queries", "gallery"]


def retrieval_table(
    corpus: Corpus,
    scorer: Scorer,
    similarities: Mapping[Direction, Similarity],
    paired: Mapping[Direction, Block],
    labelled: Mapping[str, Block],
    cutoffs: Sequence[int],
) -> pd.DataFrame:
    """Return the measures of every direction, in one pass that ranks the partners among all rows.

    `paired` and `labelled` are samples of the scored rows, which serve as the queries.
    """
    rankings = {}
    similarities = {way: similarity.with_ties_broken() for way, similarity in similarities.items()}
    for (source, target), similarity in similarities.items():
        if len(pairs := paired[source, target]):
            queries = similarity.queries(source, pairs.values[source])
            embed = partial(similarity.gallery, target)
            rankings[source, target] = PartnerRanks.of(target, embed, queries, pairs.values[target])
    counts = {}
    if rankings:
        counts = reduce(corpus, scorer.views, After(Together(rankings), scorer.scored), "Ranking")
    rows = []
    for direction, similarity in similarities.items():
        measures = [*_partner_measures(counts[direction], cutoffs)] if direction in counts else []
        measures += _class_measures(similarity, labelled, *direction)
        rows += [(*direction, *measure) for measure in measures]
    return pd.DataFrame(rows, columns=COLUMNS)


def _partner_measures(counts: Any, cutoffs: Sequence[int]) -> Iterator[Measure]:
    ranks, n_rows = counts[:-1].clip(min=1), int(counts[-1])
    sizes = len(ranks), n_rows
    for k in cutoffs:
        yield f"recall@{k}", float(np.mean(ranks <= k)), min(1.0, k / n_rows), *sizes
    yield "MRR", float(np.mean(1 / ranks)), chance_reciprocal_rank(n_rows), *sizes


def _class_measures(
    similarity: Similarity, labelled: Mapping[str, Block], source: str, target: str
) -> Iterator[Measure]:
    asking, sought = labelled[source], labelled[target]
    row_classes, classes = pd.factorize(sought.labels)
    query_classes = pd.Index(classes, object).get_indexer(pd.Index(asking.labels, object))
    # A query whose class the gallery lacks has no average precision.
    if not (known := query_classes >= 0).any():
        return
    queries = similarity.queries(source, asking.values[source][known])
    rows = similarity.gallery(target, sought.values[target])
    precisions = average_precisions(queries, query_classes[known], rows, row_classes)
    chance = chance_average_precision(np.bincount(row_classes)[query_classes[known]], len(rows))
    yield "mAP", float(precisions.mean()), float(chance.mean()), len(queries), len(rows)
