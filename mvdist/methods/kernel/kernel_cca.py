"""Kernel canonical correlation analysis on Nyström features."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.nystroem import Nystroem
from mvdist.fitting.correlation import fit_moments
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.fold_moments import feature_moments, fold_moments, fold_moments_of, require_room
from mvdist.fitting.kernel_maps import (
    DISTANCE_ROWS,
    SCALES,
    KernelRequest,
    for_kernels,
    gamma_of,
    kernel_requests,
    stays_sparse,
)
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK, TRIAL_ROWS, KernelChoice, search_kernels
from mvdist.fitting.objective import Objective
from mvdist.fitting.shared_columns import can_share, shared_weights
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.parameters import PerView, number, one_of, per_view
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.samples import RowSample
from mvdist.selection.tuning import Request, Search

_ENOUGH_FOR_A_TRIAL = 900
_TRIAL_BYTES = 2**28
# The objective, each view's kernel, and whether landmarks are k-means centres.
_Settings = tuple[Objective, dict[str, KernelRequest], bool]


class KernelCCA(SharedSpace):
    """Non-linear CCA of two or more views: a Nyström map of each, followed by ridge CCA.

    Maximises the sum of the covariances between the views' scores, subject to
    Σ w'((1 - c) S + c I) w being the number of views, where S is the covariance of a view's
    features. With every row as a landmark this is exact kernel CCA. It takes two passes, one for
    a sample and one for the moments, and never holds the rows-by-landmarks matrix.

    Parameters
    ----------
    n_components : how many components to keep
    n_landmarks : how many landmarks a view has, at most. Memory grows with the square.
    kernel : "rbf", "laplacian", "polynomial", "cosine" or "linear", as scikit-learn defines them
    gamma : the kernel's coefficient, for the scaled columns, or "auto"
    degree, coef0 : of the polynomial kernel
    landmarks : "uniform" rows, or "kmeans" centres
    shrinkage : c, above 0 and up to 1, or "auto"
    scale : before the kernel, True standardises the columns, "range" centres them and divides by
        their range, "shared" then weights them by how well the other views predict them, "odd"
        rescales only those in very different units, and False leaves them; or "auto"
    random_state : seeds the sample and the folds

    All but `n_components`, `landmarks` and `random_state` take one value or one a view.

    Attributes
    ----------
    gamma_, scale_, shrinkage_, n_landmarks_, ranks_ : for each view. `SharedSpace` lists the
        other attributes.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 200)
    >>> KernelCCA(n_components=1, n_landmarks=20).fit([x, x**2]).correlations_.round(2)
    array([1.])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_landmarks: PerView[int] = 500,
        kernel: PerView[str] = "rbf",
        gamma: PerView[float | str] = "auto",
        degree: PerView[int] = 3,
        coef0: PerView[float] = 1.0,
        landmarks: str = "uniform",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.landmarks = landmarks
        self.shrinkage = shrinkage
        self.scale = scale
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration | None:
        # The declared test regresses only the features, which leaves confounds' non-linear parts.
        if passes.confounds:
            return None
        objective, kernels, _ = self._settings(passes)
        return RidgeDeclaration(objective.requests, objective.criterion, kernels=kernels)

    def _settings(self, corpus: Corpus) -> _Settings:
        kmeans = one_of("uniform", "kmeans")("landmarks", self.landmarks) == "kmeans"
        # An unshrunk kernel is rich enough to give a correlation of 1 on any data.
        share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
        views = list(corpus.views)
        shrinkages = per_view("shrinkage", self.shrinkage, views, share)
        requests = {view: Request(False, own, smooth=True) for view, own in shrinkages.items()}
        objective = Objective.checked(
            requests, sum_of_covariances, self.n_components, self.random_state
        )
        if kmeans and any(stays_sparse(corpus.views[view]) for view in views):
            raise InputError(
                "k-means centres of wide sparse rows are dense; use landmarks='uniform'"
            )
        kernels = kernel_requests(
            views,
            n_landmarks=self.n_landmarks,
            kernel=self.kernel,
            gamma=self.gamma,
            degree=self.degree,
            coef0=self.coef0,
            scale=self.scale,
            allowed_scales=(*SCALES, "shared"),
        )
        if any(own.is_open for own in kernels.values()):
            objective = replace(objective, validate=True)
        width = sum(min(own.n_landmarks, corpus.n_rows) for own in kernels.values())
        require_room(width, corpus.n_rows, objective.validate)
        return objective, kernels, kmeans

    def _fit(self, corpus: Any, settings: _Settings) -> Any:
        objective, kernels, kmeans = settings
        choose = partial(_choose_kernels, settings=settings)
        maps, scales = corpus.remember("landmarks", (kernels, kmeans, objective.seed), choose)
        # A kernel's spectrum falls too far for float32, so a sample would only cost time.
        of_maps = partial(fold_moments, corpus, objective.fold_seed, try_float32=False)
        return fit_moments(corpus, objective, feature_moments(maps, of_maps), maps).with_details(
            scale=scales,
            n_landmarks={view: own.width for view, own in maps.items()},
            gamma={view: gamma_of(own.columns.kernel) for view, own in maps.items()},
        )


def _choose_kernels(corpus: Corpus, settings: _Settings) -> tuple[KernelChoice, Block]:
    objective, kernels, kmeans = settings
    shareable = can_share(corpus.views.values(), kernels)
    most = max(request.n_landmarks for request in kernels.values())
    dense_width = sum(spec.width for spec in corpus.views.values() if not stays_sparse(spec))
    row_bytes = corpus.row_bytes + 8 * dense_width
    for_trials = int(np.clip(_TRIAL_BYTES // row_bytes, DISTANCE_ROWS, TRIAL_ROWS))
    size = max(for_trials, most * (ROWS_PER_LANDMARK if kmeans else len(kernels)))
    widths = {view: spec.width for view, spec in corpus.views.items()}
    sampling = RowSample(widths, min(size, corpus.n_rows), objective.seed, row_bytes)
    require_local_memory(4 * sampling.summary_bytes)
    sample = for_kernels(reduce(corpus, list(widths), sampling, "Sampling").rows, corpus.views)
    require_complete_rows(len(sample), corpus)
    trial_rows = sample.take(slice(TRIAL_ROWS))
    weights = shared_weights(trial_rows, kernels, objective.seed) if shareable else None
    return search_kernels(sample, kernels, partial(_held_out_quality, objective), kmeans, weights)


def _held_out_quality(objective: Objective, rows: Block, maps: dict[str, Nystroem]) -> float:
    # Other folds than the fit's, so that the choice flatters its held-out rows less.
    gathered = fold_moments_of(rows, objective.seed + 1, maps)
    validation = objective.validation(gathered, _ENOUGH_FOR_A_TRIAL)
    search = Search(validation, list(objective.requests.values()))
    return search.score(search.common_point())
