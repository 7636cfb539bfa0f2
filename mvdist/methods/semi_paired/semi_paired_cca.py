"""The best of the semi-paired methods, or ridge CCA if the unpaired rows do not help."""

from contextlib import nullcontext

import pandas as pd

from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, quietly
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.comparison import CrossViewAccuracy, MethodSelector
from mvdist.methods.semi_paired.embedding import candidate_embedding
from mvdist.methods.semi_paired.features import feature_options
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.retrieval_choice import RetrievalSelector, finds_partners
from mvdist.methods.semi_paired.search import PairValidator, select_candidate, with_components
from mvdist.methods.semi_paired.settings import (
    I2S_CCA,
    NECA,
    PR_NECA,
    SEMI_CCA,
    SEMI_LRCCA,
    GraphSettings,
    SemiPairedSettings,
)
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, one_of
from mvdist.model.preprocess import Preprocess
from mvdist.model.unlabelled import blank_labels, refuse_unexplained_minus_one

_METHODS = (I2S_CCA, NECA, PR_NECA, SEMI_LRCCA, SEMI_CCA)


class SemiPairedCCA(SemiPaired):
    """Uses the unpaired rows in whichever way held-out pairs show to help, or not at all.

    If the views can single out a row's partner, as embeddings can, it compares `RidgeCCA` on the
    pairs alone with the self-learning of `EmbeddingAdapter`, by retrieval and in two passes.

    Otherwise it compares `RidgeCCA` with `I2SCCA`, `NeCA` in both forms, `SemiLRCCA` and
    `SemiCCA`, each with its scale and shrinkage tuned. The best then adds the unpaired rows that
    are each other's nearest as new pairs, round by round, while that helps. All share two passes
    with exact graphs, and four with anchors, in memory of the order of the squared total width.
    Ridge CCA stays unless the leader is clearly ahead.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep.
        "auto" keeps those that help on held-out rows.
    judge : {"auto", "correlation", "accuracy"}
        The correlation of held-out pairs, or how often a row's nearest row of another view has its
        label, which may prefer a model with lower correlations. No fit sees a label. "auto" is
        retrieval if held-out pairs find a third of their partners and `n_components` is "auto" or
        16 or more, and otherwise correlation.
    unlabelled : -1, None or "auto"
        -1 if that marks a row without a label, or None if -1 is a class. With "auto", judging by
        accuracy refuses a label of -1.
    n_clusters : int or "auto"
        How many clusters each of I2SCCA's graphs is cut into.
    scale : bool, "view" or "auto", for all views or for each
        True standardises the columns over all rows, False leaves them, and "view" divides them all
        by their median deviation. "auto" is chosen on held-out pairs.
    graph : {"auto", "exact", "anchors"}
        Whether rows are linked to rows, or to landmarks and paired rows. "auto" is exact while no
        view has more than 3,000 rows.
    n_neighbors, n_anchors : int
        How many neighbours a row has in an exact graph, and the most landmarks of an anchor graph.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of each other view on all
        rows that have both. Scoring new rows then needs it too.
    random_state : int
        Seeds the samples and the folds.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its rows less the mean of its paired rows.
    correlations_, cv_correlations_ : array (components,)
        On the training pairs, and on held-out pairs.
    objective_ : array (components,)
        The eigenvalues, over the number of views less one.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    n_rows_, n_pairs_ : int
        How many rows have a view, and how many of them have two or more.
    method_ : str
        The method that was chosen, such as "RidgeCCA", "NeCA" or "SelfLearning".
    rounds_, n_matched_ : int
        How many rounds of matching it had, and how many matches the last one added.
    comparison_ : DataFrame
        The candidates and their held-out scores, ridge CCA first.

    Notes
    -----
    The comparison and the rounds of new pairs are mvdist's own, and follow no paper.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> first, second = np.split(load_wine().data, [6], axis=1)
    >>> first[0::3] = second[1::3] = np.nan
    >>> model = SemiPairedCCA().fit([first, second])
    >>> model.comparison_.method.tolist()[:3]
    ['RidgeCCA', 'I2SCCA', 'NeCA']
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        judge: str = "auto",
        unlabelled: int | str | None = "auto",
        n_clusters: int | str = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.judge = judge
        self.unlabelled = unlabelled
        self.n_clusters = n_clusters
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    @property
    def comparison_(self) -> pd.DataFrame:
        """The candidates and their held-out scores, ridge CCA first."""
        return pd.DataFrame(self.fitted_.details["candidates"])

    @property
    def uses_labels(self) -> bool:
        """Whether a fit learns from `y`, which it does only to judge by accuracy."""
        return self.judge == "accuracy"

    def _settings(self, passes: PassRunner) -> SemiPairedSettings:
        by_label = one_of("auto", "correlation", "accuracy")("judge", self.judge) == "accuracy"
        blank_labels(self.unlabelled)
        graphs = GraphSettings.checked(
            self.graph, self.n_neighbors, self.n_anchors, self.n_clusters
        )
        settings = SemiPairedSettings.checked(
            passes, _METHODS, self.n_components, "auto", self.scale, self.random_state, graphs
        )
        if by_label and not passes.corpus.has_labels:
            raise InputError("judge='accuracy' needs labels; pass y, or ingest with --label")
        if by_label and settings.n_components < 2:
            raise InputError("judge='accuracy' needs two or more components, to measure angles in")
        return settings

    def _fit(self, passes: PassRunner, settings: SemiPairedSettings) -> Embedding:
        by_label, selectors = self.judge == "accuracy", {}
        blanks = blank_labels(self.unlabelled) or ()
        options = feature_options(passes, settings, blanks if by_label else None)
        problems = [Problem(features, settings) for features in options]
        by_retrieval = self.judge == "auto" and finds_partners(problems[0])
        # The plain pairs may show no component to hold where self-learning has found many.
        with quietly() if by_retrieval else nullcontext():
            validators = list(map(PairValidator, with_components(problems)))
        for validator in validators:
            accuracy = CrossViewAccuracy(validator.problem) if by_label else None
            if accuracy:
                refuse_unexplained_minus_one(accuracy.classes, self.unlabelled)
            selector = RetrievalSelector if by_retrieval else MethodSelector
            selectors[validator] = selector(validator, accuracy)
        validator, chosen, cv_correlations = select_candidate(
            list(selectors), lambda on, hidden: selectors[on].choose(hidden)
        )
        embedding = candidate_embedding(
            validator.problem, chosen, cv_correlations, passes.confounds
        )
        matches = validator.problem.matches(chosen).values() if chosen.rounds else ()
        return embedding.with_details(
            method=chosen.terms.method,
            rounds=chosen.rounds,
            n_matched=sum(link.n_rows for link in matches),
            candidates=selectors[validator].table(),
        )
