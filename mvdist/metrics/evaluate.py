"""`evaluate`: a fitted model's correlations, retrieval or accuracy on some rows."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.design.study import StudyDesign
from mvdist.design.units import independent_units
from mvdist.engine.inspection import inspect_design
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, warn
from mvdist.linalg.covariance import mean_pair_correlations
from mvdist.metrics.accuracy import accuracy_table, confusion_table
from mvdist.metrics.inputs import Model, model_corpus
from mvdist.metrics.optimism import correlate_as_in_training
from mvdist.metrics.results import Evaluation
from mvdist.metrics.retrieval import retrieval_table
from mvdist.metrics.train_overlap import OverlapCheck
from mvdist.model.classifier import Classifier
from mvdist.model.outcomes import is_regression
from mvdist.model.parameters import one_of, positive_integer
from mvdist.model.review.pairs import training_by_pair
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.combined import After, OnLabelled, OnViews, Together
from mvdist.reductions.confusion import Confusion
from mvdist.reductions.moments import JointMoments, Moments
from mvdist.reductions.outcomes import RegressionErrors, error_figures
from mvdist.reductions.samples import RowSample
from mvdist.retrieval.similarity import N_HUB_REFERENCES, Similarity

_CORRELATION_COLUMNS = ["first", "second", "component", "correlation", "chance", "rows"]


def evaluate(
    model: Model,
    views: Views,
    y: Any = None,
    *,
    groups: Any = None,
    ordered: bool | None = None,
    k: int | Sequence[int] = (1, 5, 10),
    similarity: str = "auto",
    hubs: bool = False,
    n_queries: int = 10_000,
) -> Evaluation:
    """Measure correlations and retrieval between each pair of views, or a classifier's accuracy.

    It takes one or two passes, and warns if some of the rows were in the training set.

    Parameters
    ----------
    model : estimator
        A fitted shared space or classifier.
    views : list, dict or Corpus
        The rows to measure it on, in any form that `fit` takes.
    y : array (rows,), or a list or dict with one for each view, optional
        Labels. For a shared space they add the mean average precision.
    groups : array (rows,) or Series, optional
        Equal for rows that are related. A corpus has its own labels and groups.
    ordered : bool, optional
        Whether the rows are a series, which raises the correlation that chance gives. By default
        that is found out.
    k : int or sequence of int, default (1, 5, 10)
        The ranks to give the recall at.
    similarity : {"auto", "weighted", "distance", "cosine"}, default "auto"
        What retrieval ranks by; `match` describes them.
    hubs : bool, default False
        Whether to mark down the rows that are near to many of the queries.
    n_queries : int, default 10,000
        The size of the seeded sample whose partners are sought among all the rows. The mean
        average precision is taken within such a sample.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mvdist import CCA
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> model = CCA(1).fit([sepals[:100], petals[:100]])
    >>> evaluate(model, [sepals[100:], petals[100:]], k=5).retrieval["measure"].tolist()
    ['recall@5', 'MRR', 'recall@5', 'MRR']
    """
    corpus = model_corpus(model, views, y, groups)
    if isinstance(model, Classifier) and is_regression(model):
        result = _of_regression(model, corpus)
    elif isinstance(model, Classifier):
        result = _of_classifier(model, corpus)
    else:
        cutoffs = sorted({positive_integer("k", rank) for rank in np.atleast_1d(k).tolist()})
        size, hubs = positive_integer("n_queries", n_queries), one_of(True, False)("hubs", hubs)
        measure = Similarity.of(model, similarity)
        confounds = model.fitted_.confounds if model.fitted_.confounds in corpus.views else None
        design = inspect_design(corpus, confounds, ordered)
        result = _of_space(model, corpus, design, measure, hubs, cutoffs, size)
    if (result.seen or result.related) and result.note:
        warn(result.note)
    return result


def _of_classifier(model: Classifier, corpus: Corpus) -> Evaluation:
    fitted = model.fitted_
    decider, check = fitted.decider(corpus), OverlapCheck.of(fitted, corpus)
    parts = {
        "counts": OnLabelled(Confusion(decider.labels, decider.classes), fitted.blanks or ()),
        "train_overlap": OnLabelled(check.reduction, fitted.blanks or ()),
    }
    summary = reduce(corpus, decider.views, Together(parts), "Predicting")
    fitted.require_known_labels(counts := summary["counts"])
    return Evaluation(
        type(model).__name__,
        counts.total(),
        *check.shares(summary["train_overlap"]),
        accuracy=accuracy_table(counts),
        confusion=confusion_table(counts, fitted.classes.tolist()),
    )


def _of_regression(model: Classifier, corpus: Corpus) -> Evaluation:
    decider, check = model.fitted_.decider(corpus), OverlapCheck.of(model.fitted_, corpus)
    parts = {"errors": RegressionErrors(decider.decisions), "overlap": OnLabelled(check.reduction)}
    summary = reduce(corpus, decider.views, Together(parts), "Predicting")
    (r2, error, deviation), n_rows = error_figures(summary["errors"]), summary["errors"].n_rows
    measures = pd.Index(["R²", "root mean squared error"], name="measure")
    table = pd.DataFrame({"value": [r2, error], "chance": [0, deviation], "rows": n_rows}, measures)
    return Evaluation(
        type(model).__name__, n_rows, *check.shares(summary["overlap"]), accuracy=table
    )


def _of_space(
    model: SharedSpace,
    corpus: Corpus,
    design: StudyDesign,
    measure: Similarity,
    hubs: bool,
    ks: list[int],
    size: int,
) -> Evaluation:
    scorer, check = model.fitted_.scorer(corpus), OverlapCheck.of(model.fitted_, corpus)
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
    parts = {"scores": After(Together(of_scores), scorer.scored), "train_overlap": check.reduction}
    summary = reduce(corpus, check.views, Together(parts), "Scoring")
    found = summary["scores"]

    similarities = {
        (source, target): (
            measure.against_hubs(source, found["hubs", (source,)].rows.values[source])
            if hubs
            else measure
        )
        for source, target in permutations(views, 2)
    }
    paired = {way: found["pairs", pair].rows for pair in pairs for way in (pair, pair[::-1])}
    labelled = {view: found["labelled", (view,)].rows for view in views}
    retrieval = retrieval_table(corpus, scorer, similarities, paired, labelled, ks)
    if retrieval.empty:
        advice = corpus.pairing_error or "check that the views share their ids"
        raise InputError(f"no row has two of the views, and no class has either; {advice}")
    sample = design.grouped(summary["train_overlap"]["sample"].rows)
    correlations = [
        row for p in pairs for row in _correlations(p, found["moments", p], sample, design)
    ]
    table = pd.DataFrame(correlations, columns=_CORRELATION_COLUMNS)
    if model.fitted_.is_by_cluster and correlations:
        table = table.assign(correlation=model.correlations(corpus), chance=np.nan)
    seen, related = check.shares(summary["train_overlap"])
    # Training rows would have brought their groups, so `related` settles it where there are any.
    if seen == 0 and related is None and _look_like_training_rows(model, table, sample, design):
        seen = None
    return Evaluation(
        type(model).__name__,
        corpus.n_rows,
        seen,
        related,
        _beside_training(table, model),
        retrieval,
        measure.kind + ", against hubs" * hubs,
    )


def _look_like_training_rows(
    model: SharedSpace, table: pd.DataFrame, sample: Block, design: StudyDesign
) -> bool:
    """Whether the correlations in the `table` are those of training rows, and not of new ones."""
    by_pair = table.set_index(["first", "second"])
    if not (model.linked_pairs_ and set(model.linked_pairs_) <= set(by_pair.index)):
        return False
    linked = by_pair[by_pair.index.isin(model.linked_pairs_)]
    correlations = linked.groupby("component")["correlation"].mean().to_numpy()
    pair, n_rows = linked.index[linked["rows"].argmin()], linked["rows"].min()
    n_independent = _n_independent(sample, pair, n_rows, design)
    return correlate_as_in_training(model.fitted_, correlations, n_rows, n_independent)


def _beside_training(table: pd.DataFrame, model: SharedSpace) -> pd.DataFrame:
    training, places = training_by_pair(model.fitted_), table[["first", "second", "component"]]
    return table.assign(training=[training[a, b][k - 1] for a, b, k in places.to_numpy()])


def _correlations(
    pair: tuple[str, str], moments: Moments, sample: Block, design: StudyDesign
) -> list[tuple[Any, ...]]:
    if moments.n_rows < 3:
        return []
    count = len(moments.mean) // 2
    covariances = moments.covariance([count, count]).of_scores([np.eye(count)] * 2)
    chance = _chance_correlation(_n_independent(sample, pair, moments.n_rows, design))
    return [
        (*pair, component, correlation, chance, moments.n_rows)
        for component, correlation in enumerate(mean_pair_correlations(covariances), 1)
    ]


def _n_independent(rows: Block, pair: tuple[str, str], n_rows: int, design: StudyDesign) -> float:
    """Return Kish's effective size, taking a unit's rows for copies, or less for a series."""
    sample = rows.take(rows.present[pair[0]] & rows.present[pair[1]])
    sizes = np.bincount(independent_units(sample, pair))
    n_pairs = max(1, len(sample) * (len(sample) - 1))
    of_units = n_rows / (1 + (n_rows - 1) * np.sum(sizes * (sizes - 1)) / n_pairs)
    if not design.series:
        return of_units
    # Bartlett's formula, for autocorrelations that fall to a tenth in a dependence length.
    return min(of_units, n_rows / (design.series.dependence_length / 2))


def _chance_correlation(n_rows: float) -> float:
    """Return the correlation that unrelated scores exceed one time in twenty."""
    if n_rows < 3:
        return 1.0
    t = stats.t.isf(0.05, n_rows - 2)
    return float(t / np.sqrt(t**2 + n_rows - 2))
