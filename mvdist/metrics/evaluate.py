"""A fitted model's figures on some rows."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, warn
from mvdist.linalg.covariance import mean_pair_correlations
from mvdist.metrics.accuracy import accuracy_table, confusion_table
from mvdist.metrics.independent_rows import draws
from mvdist.metrics.results import Evaluation
from mvdist.metrics.retrieval import retrieval_table
from mvdist.metrics.train_overlap import Recognition
from mvdist.model.classifier import Classifier
from mvdist.model.estimator import Estimator
from mvdist.model.parameters import one_of, positive_integer
from mvdist.model.unpaired import labelled_corpus
from mvdist.reductions.combined import After, OnLabelled, OnViews, Together
from mvdist.reductions.confusion import Confusion
from mvdist.reductions.moments import JointMoments, Moments
from mvdist.reductions.samples import RowSample
from mvdist.retrieval.similarity import N_HUB_REFERENCES, Similarity, other_model

_CORRELATION_COLUMNS = ["first", "second", "component", "correlation", "chance", "rows"]


def evaluate(
    model: Estimator,
    views: Views,
    y: Any = None,
    *,
    groups: Any = None,
    k: int | Sequence[int] = (1, 5, 10),
    similarity: str = "auto",
    hubs: bool = False,
    n_queries: int = 10_000,
) -> Evaluation:
    """Correlations and retrieval between each pair of views, or a classifier's accuracy.

    It warns if some of the rows were in the training set.

    Parameters
    ----------
    views, y, groups : as for `fit`. Labels add the mean average precision.
    k : the ranks to give the recall at
    similarity, hubs : as for `match`
    n_queries : the size of the seeded sample whose partners are sought among all the rows. The
        mean average precision is taken within such a sample.
    """
    if not isinstance(model, Estimator):
        raise InputError(f"evaluate takes an mvdist model, not {other_model(model)}")
    check_is_fitted(model)
    known = model._new_rows(views)
    corpus = labelled_corpus(known, y, groups)
    if isinstance(model, Classifier):
        result = _of_classifier(model, corpus)
    else:
        cutoffs = sorted({positive_integer("k", own) for own in np.atleast_1d(k).tolist()})
        size, hubs = positive_integer("n_queries", n_queries), one_of(True, False)("hubs", hubs)
        result = _of_space(model, corpus, Similarity.of(model, similarity), hubs, cutoffs, size)
    if (result.seen or result.related) and result.note:
        warn(result.note)
    return result


def _of_classifier(model: Classifier, corpus: Corpus) -> Evaluation:
    decider, recognition = model._decider(corpus), Recognition.of(model, corpus)
    parts = {
        "counts": OnLabelled(Confusion(decider.labels), model._blanks()),
        "seen": OnLabelled(recognition.reduction, model._blanks()),
    }
    found = reduce(corpus, decider.views, Together(parts), "Predicting")
    model._require_known_labels(found["counts"])
    return Evaluation(
        type(model).__name__,
        found["counts"].total(),
        recognition.share(found["seen"]),
        recognition.related(found["seen"]),
        accuracy=accuracy_table(found["counts"]),
        confusion=confusion_table(found["counts"], model.classes_.tolist()),
    )


def _of_space(
    model: Any, corpus: Corpus, measure: Similarity, hubs: bool, cutoffs: list[int], size: int
) -> Evaluation:
    scorer, recognition = model._scorer(corpus), Recognition.of(model, corpus)
    if len(views := list(scorer.maps)) < 2:
        raise InputError(f"an evaluation needs two or more views, but got only {listing(views)}")
    of_scores: dict[Any, Any] = {}
    pairs = list(combinations(views, 2))
    for pair in pairs:
        widths = dict.fromkeys(pair, scorer.n_components)
        of_scores["moments", pair] = OnViews(JointMoments(widths), pair)
        of_scores["pairs", pair] = OnViews(RowSample(widths, size, 0), pair)
    for view in views:
        width, alone = {view: scorer.n_components}, (view,)
        of_scores["labelled", alone] = OnViews(OnLabelled(RowSample(width, size, 0)), alone)
        of_scores["hubs", alone] = OnViews(RowSample(width, N_HUB_REFERENCES * hubs, 0), alone)
    parts = {"scores": After(Together(of_scores), scorer.scored), "seen": recognition.reduction}
    summary = reduce(corpus, recognition.views, Together(parts), "Scoring")
    found = summary["scores"]

    similarities = {
        (source, target): (
            measure.against_hubs(source, found["hubs", (source,)].rows.values[source])
            if hubs
            else measure
        )
        for source, target in permutations(views, 2)
    }
    paired = {own: found["pairs", pair].rows for pair in pairs for own in (pair, pair[::-1])}
    labelled = {view: found["labelled", (view,)].rows for view in views}
    retrieval = retrieval_table(corpus, scorer, similarities, paired, labelled, cutoffs)
    if retrieval.empty:
        advice = corpus.pairing_error or "check that the views share their ids"
        raise InputError(f"no row has two of the views, and no class has either; {advice}")
    correlations = [
        row
        for pair in pairs
        for row in _correlations(pair, found["moments", pair], summary["seen"]["rows"].rows)
    ]
    return Evaluation(
        type(model).__name__,
        corpus.n_rows,
        recognition.share(summary["seen"]),
        recognition.related(summary["seen"]),
        pd.DataFrame(correlations, columns=_CORRELATION_COLUMNS),
        retrieval,
        measure.kind + ", against hubs" * hubs,
    )


def _correlations(pair: tuple[str, str], moments: Moments, sample: Block) -> list[tuple[Any, ...]]:
    if moments.n_rows < 3:
        return []
    count = len(moments.mean) // 2
    covariances = moments.covariance([count, count]).of_scores([np.eye(count)] * 2)
    chance = _chance_correlation(_n_independent(sample, pair, moments.n_rows))
    return [
        (*pair, component, correlation, chance, moments.n_rows)
        for component, correlation in enumerate(mean_pair_correlations(covariances), 1)
    ]


def _n_independent(rows: Block, pair: tuple[str, str], n_rows: int) -> float:
    """Kish's effective size, taking the rows of a draw for copies of one."""
    sample = rows.take(rows.present[pair[0]] & rows.present[pair[1]])
    sizes = np.bincount(draws(sample, pair))
    n_pairs = max(1, len(sample) * (len(sample) - 1))
    return n_rows / (1 + (n_rows - 1) * np.sum(sizes * (sizes - 1)) / n_pairs)


def _chance_correlation(n_rows: float) -> float:
    if n_rows < 3:
        return 1.0
    t = stats.t.isf(0.05, n_rows - 2)
    return float(t / np.sqrt(t**2 + n_rows - 2))
