"""Kernel canonical correlation analysis on Nyström features."""

from dataclasses import replace
from functools import partial

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.kernels import KERNELS, WITH_GAMMA, Kernel
from mvdist.features.nystroem import Nystroem
from mvdist.fitting.correlation import fit_gathered
from mvdist.fitting.fold_moments import gather, gather_features, gather_sample, require_room
from mvdist.fitting.kernel_maps import KernelMaps, KernelRequest, stays_sparse
from mvdist.fitting.objective import Objective
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.parameters import PerView, number, one_of, per_view, positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.selection.tuning import Request, Search

_ENOUGH_FOR_A_TRIAL = 900
_SCALES = ("auto", True, False, "range", "odd", "shared")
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

    def _settings(self, corpus: Corpus) -> _Settings:
        kmeans = one_of("uniform", "kmeans")("landmarks", self.landmarks) == "kmeans"
        # An unshrunk kernel is rich enough to give a correlation of 1 on any data.
        share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
        views = list(corpus.views)
        shrinkages = per_view("shrinkage", self.shrinkage, views, share)
        requests = {view: Request(False, own, smooth=True) for view, own in shrinkages.items()}
        objective = Objective.of(self, requests, sum_of_covariances)
        if kmeans and any(stays_sparse(corpus.views[view]) for view in views):
            raise InputError(
                "k-means centres of wide sparse rows are dense; use landmarks='uniform'"
            )
        kernels = self._kernel_requests(views)
        if any(own.is_open for own in kernels.values()):
            objective = replace(objective, validate=True)
        width = sum(min(own.n_landmarks, corpus.n_rows) for own in kernels.values())
        require_room(width, corpus.n_rows, objective.validate)
        return objective, kernels, kmeans

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        objective, kernels, kmeans = settings
        candidates = KernelMaps(corpus, kernels, kmeans, objective.seed)
        maps, self.scale_ = candidates.choose(partial(_held_out_quality, objective))
        # A kernel's spectrum falls too far for float32, so a sample would only cost time.
        of_maps = partial(gather, corpus, fold_seed=objective.fold_seed, try_float32=False)
        gathered = gather_features(maps, of_maps)
        self.shrinkage_, _, self.ranks_ = fit_gathered(self, corpus, objective, gathered, maps)
        self.n_landmarks_ = {view: own.width for view, own in maps.items()}
        self.gamma_ = {
            view: own.columns.kernel.gamma if own.columns.kernel.name in WITH_GAMMA else None
            for view, own in maps.items()
        }

    def _kernel_requests(self, views: list[str]) -> dict[str, KernelRequest]:
        names = per_view("kernel", self.kernel, views, one_of(*KERNELS))
        gammas = per_view("gamma", self.gamma, views, number("positive", _positive, auto=True))
        degrees = per_view("degree", self.degree, views, positive_integer)
        offsets = per_view("coef0", self.coef0, views, number("0 or more", lambda c: c >= 0))
        scales = per_view("scale", self.scale, views, one_of(*_SCALES))
        counts = per_view("n_landmarks", self.n_landmarks, views, positive_integer)
        return {
            view: KernelRequest(
                Kernel(names[view], degree=degrees[view], coef0=offsets[view]),
                gammas[view],
                scales[view],
                counts[view],
            )
            for view in views
        }


def _positive(value: float) -> bool:
    return value > 0


def _held_out_quality(objective: Objective, rows: Block, maps: dict[str, Nystroem]) -> float:
    # Other folds than the fit's, so that the choice flatters its held-out rows less.
    gathered = gather_sample(rows, maps, objective.seed + 1)
    validation = objective.validation(gathered, _ENOUGH_FOR_A_TRIAL)
    search = Search(validation, list(objective.requests.values()))
    return search.score(search.common_point())
