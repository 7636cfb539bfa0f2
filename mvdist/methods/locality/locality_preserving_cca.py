"""Locality-preserving canonical correlation analysis."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.fitting.correlation import (
    build_embedding,
    with_column_covariances,
)
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.fold_moments import fold_moments
from mvdist.fitting.objective import Objective, linear_requests
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.methods.locality.edges import FOLD_PAIRS, EdgeSums
from mvdist.methods.locality.problem import LocalProblem
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, count_or_auto, one_of, per_view, positive_integer
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.reductions.samples import RowSample

_FEWEST_SHARED_EDGES = 20
# In standard deviations of the number of edges that unrelated views share.
_BEYOND_CHANCE = 3


class _Settings(NamedTuple):
    objective: Objective
    n_neighbors: int | None
    n_landmarks: int
    only_shared: bool


class LocalityPreservingCCA(SharedSpace):
    """CCA of the differences between rows that are neighbours in both of two views.

    After Sun and Chen (2007). Sx and Sy are the views' heat-kernel neighbour graphs, and L is the
    Laplacian of their elementwise product. It is ridge CCA with X'LY between the views, and X'LX
    and Y'LY within them. The maps are linear. On a bent sheet they follow its two directions, where
    CCA spends its components on the bend. On most real data `RidgeCCA` is as good.

    Every row looks for its neighbours among a sample of landmarks, which is exact if all rows are
    landmarks. It takes three passes, and memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int
        How many components to keep, at most the smaller rank.
    n_neighbors : int or "auto"
        How many landmarks each row is joined to, besides any that tie with the last. "auto" is
        whichever of 10, 50, 250 and all best finds the partners of held-out landmarks. With all,
        the method is nearly `RidgeCCA`.
    n_landmarks : int
        How many rows to sample as landmarks. A pass takes time in proportion.
    edges : {"shared", "all"}
        The edges over which each view's own covariance is summed. "all" is the paper's form, with
        the Laplacian of Sx squared elementwise for X, and likewise for Y. It did worse in trials.
    shrinkage : float or "auto", for all views or for each
        From 0 to 1, as in `RidgeCCA`, of the differences' covariance. "auto" is chosen by the
        correlations of held-out rows, whose edges are left out of each trial.
    scale : bool or "view", for all views or for each
        True standardises the columns, for the distances and before shrinkage. False leaves them,
        and "view" divides them all by their median deviation.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first. See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view to regress out of the others. New rows then need it too.
    random_state : int
        Seeds the landmarks and the folds.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its centred rows. The scores have unit variance.
    objective_ : array (components,)
        The maximum. Without shrinkage it is the correlation of the scores' weighted differences.
    correlations_, cv_correlations_ : array (components,)
        Of the scores themselves on the training rows, and on held-out rows if anything was chosen.
        Under 1,000 rows, `n_neighbors="auto"` leaves the latter to `held_out_`.
    n_neighbors_ : int
        As given or chosen.
    n_edges_ : dict
        For each view, how many edges lead from a row to a landmark.
    n_shared_edges_ : int
        How many of those both views have. The link between the views rests on these alone.
    shrinkage_, scale_, ranks_, n_landmarks_ : dict
        For each view, what was used.

    Notes
    -----
    This is mvdist's own reading of the paper. It was not checked against the text, so results can
    differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data[:300]
    >>> model = LocalityPreservingCCA(3, n_neighbors=20).fit([pixels[:, :32], pixels[:, 32:]])
    >>> model.transform([pixels[:5, :32], None])[0].shape
    (5, 3)
    """

    tags = Tags(two_views_only=True, confounds="rows", predicts_views=True, column_moments=True)

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | str = "auto",
        n_landmarks: int = 2000,
        edges: str = "shared",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = True,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_landmarks = n_landmarks
        self.edges = edges
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        scales = per_view("scale", self.scale, passes.views, one_of(True, False, "view"))
        requests = linear_requests(passes.views, self.shrinkage, scales)
        count = positive_integer("n_components", self.n_components)
        n_neighbors = count_or_auto("n_neighbors", self.n_neighbors)
        objective = Objective.checked(requests, sum_of_covariances, count, self.random_state)
        return _Settings(
            replace(objective, validate=objective.validate or not n_neighbors),
            n_neighbors,
            positive_integer("n_landmarks", self.n_landmarks),
            one_of("shared", "all")("edges", self.edges) == "shared",
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        objective, n_neighbors = settings.objective, settings.n_neighbors
        require_local_memory(2 * 8 * len(FOLD_PAIRS) * sum(passes.widths.values()) ** 2)
        moments = fold_moments(passes, objective.fold_seed, try_float32=False)
        covariance = moments.covariance()
        report_complete_rows(covariance.n_rows, passes)
        refuse_constant_views(passes.views, map(covariance.deviations, (0, 1)))

        sampler = RowSample(passes.widths, min(settings.n_landmarks, passes.n_rows), objective.seed)
        landmarks = passes.uncached().run(sampler, "Landmarks").rows
        problem = LocalProblem(objective, moments, landmarks, settings.only_shared)
        summing = problem.edge_reduction(n_neighbors or problem.choose_n_neighbors())
        edges = passes.uncached().run(summing, "Edges")
        _refuse_few_shared_edges(edges)
        if n_neighbors:
            _warn_of_chance_edges(edges, covariance.n_rows * len(landmarks))

        fit = problem.solve(summing, edges, chose_neighbors=not n_neighbors)
        embedding = build_embedding(objective, fit, moments.moments.mean, covariance.n_rows)
        embedding = replace(embedding, correlations=covariance.correlations(fit.solution.weights))
        return with_column_covariances(embedding, covariance).with_details(
            n_neighbors=next(iter(summing.graphs.values())).n_neighbors,
            n_edges=dict(zip(passes.views, edges.counts[:2].tolist(), strict=True)),
            n_shared_edges=int(edges.counts[2]),
            n_landmarks=dict.fromkeys(passes.views, len(landmarks)),
        )


def _refuse_few_shared_edges(edges: EdgeSums) -> None:
    if (n_shared := edges.counts[2]) < _FEWEST_SHARED_EDGES:
        raise InputError(
            f"the views' neighbour graphs share only {n_shared} edges, too few to relate them; "
            "raise n_neighbors, or use RidgeCCA"
        )


def _warn_of_chance_edges(edges: EdgeSums, n_possible: int) -> None:
    in_first, in_second, n_shared = edges.counts.tolist()
    share = in_first / n_possible * in_second / n_possible
    # An edge between two landmarks counts from both ends, which doubles the variance.
    by_chance, deviation = n_possible * share, np.sqrt(2 * n_possible * share * (1 - share))
    # Graphs that join most rows share most edges, whatever the data.
    if share < 0.5 and n_shared < by_chance + _BEYOND_CHANCE * deviation:
        warn(
            f"the views' neighbour graphs share {n_shared:,} edges, and unrelated views would "
            f"share about {by_chance:,.0f}, so the components may be noise; try n_neighbors='auto'"
        )
