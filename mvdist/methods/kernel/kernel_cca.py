"""Kernel canonical correlation analysis on Nyström features."""

from mvdist.engine.runner import PassRunner
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.kernel_correlation import fit_kernel_correlations
from mvdist.fitting.kernel_maps import precomputed_views
from mvdist.fitting.kernel_settings import KernelSettings, kernel_settings
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class KernelCCA(SharedSpace):
    """Non-linear CCA of two or more views: a Nyström map of each, followed by ridge CCA.

    Maximises the sum of the covariances between the views' scores, subject to
    Σ w'((1 - c) S + c I) w being the number of views, where S is the covariance of a view's
    features. With every row as a landmark this is exact kernel CCA (Bach and Jordan 2002). It takes
    a pass for a sample, and then one for the features' covariances or, with many landmarks, about
    fifteen for their products with a few directions. It never holds the rows-by-landmarks matrix.

    `shrinkage`, `scale` and the kernel's parameters take one value, or a list or dict by view.
    "auto" is chosen on held-out rows.

    Parameters
    ----------
    n_components : int or "auto", default=2
        How many components to keep.
        "auto" keeps those that help on held-out rows.
    n_landmarks : int, default=500
        The most landmarks that a view has.
    kernel : {"rbf", "laplacian", "polynomial", "cosine", "linear", "precomputed"}, default="rbf"
        The kernel, as scikit-learn defines it. With "precomputed" the view is the kernel itself, in
        memory: (rows, rows) to fit, and (new rows, training rows) afterwards.
    gamma : float or "auto", default="auto"
        The kernel's coefficient, for the scaled columns.
    degree, coef0 : int and float, default=3 and 1.0
        The polynomial kernel's power and constant.
    landmarks : {"uniform", "kmeans"}, default="uniform"
        Whether the landmarks are sampled rows, or the centres of their clusters.
    shrinkage : float or "auto", default="auto"
        c, above 0 and at most 1.
    scale : {"auto", True, False, "range", "odd", "shared"}, default="auto"
        Before the kernel, True standardises the columns, "range" centres them and divides by their
        range, "shared" then weights them by how well the other views predict them, "odd" rescales
        only those in very different units, and False leaves them.
    learn_metric : bool, default=True
        Whether RBF kernels may measure distance along the directions that the components depend
        on. It is tried from 10,000 rows on if `scale` and `gamma` are "auto", and kept if it helps.
    route : {"auto", "covariance", "subspace"}, default="auto"
        "covariance" is exact, and holds (all landmarks)² numbers for each fold. "subspace" iterates
        to about four digits, in far less memory. "auto" takes it above 5,000 landmarks in all.
    partial_rows : bool or "auto", default="auto"
        Whether to learn also from rows that have two views but not all, as "auto" does if there
        are any. An absent view then counts as its mean features.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a view of covariates, such as batch or age. A spline basis of them is regressed
        out of the other views' columns, and then out of their features. New rows need that view.
    random_state : int, default=0
        Seeds the sample and the folds.

    Attributes
    ----------
    correlations_ : array of shape (components,)
        Of the training scores, averaged over pairs of views.
    cv_correlations_ : array of shape (components,)
        The same on held-out rows. It exists only if something was "auto".
    objective_ : array of shape (components,)
        The sum of covariances that each component reaches.
    weights_ : dict of arrays of shape (landmarks, components)
        Each view's weights on its kernel values.
    gamma_, scale_, shrinkage_, n_landmarks_, ranks_ : dict
        The values used for each view, and the rank of its features.
    learned_metric_ : bool
        Whether a learned metric was kept. `gamma_` then applies to distances under it.
    route_ : str
        The route that was taken.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 200)
    >>> KernelCCA(n_components=1, n_landmarks=20).fit([x, x**2]).correlations_.round(2)
    array([1.])
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        finds_components=True,
        predicts_views=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        n_landmarks: PerView[int] = 500,
        kernel: PerView[str] = "rbf",
        gamma: PerView[float | str] = "auto",
        degree: PerView[int] = 3,
        coef0: PerView[float] = 1.0,
        landmarks: str = "uniform",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        learn_metric: bool = True,
        route: str = "auto",
        partial_rows: bool | str = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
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
        self.learn_metric = learn_metric
        self.route = route
        self.partial_rows = partial_rows
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration | None:
        # The declared test regresses only the features, which leaves confounds' non-linear parts.
        if passes.confounds or self.uses_partial_rows(passes):
            return None
        settings = self._settings(passes)
        objective, kernels = settings.objective, settings.kernels
        return RidgeDeclaration(objective.requests, objective.criterion, kernels=kernels)

    def _precomputed_views(self, views: list[str]) -> list[str]:
        return precomputed_views(self.kernel, views)

    def _settings(self, passes: PassRunner) -> KernelSettings:
        return kernel_settings(
            passes,
            n_components=self.n_components,
            n_landmarks=self.n_landmarks,
            kernel=self.kernel,
            gamma=self.gamma,
            degree=self.degree,
            coef0=self.coef0,
            landmarks=self.landmarks,
            shrinkage=self.shrinkage,
            scale=self.scale,
            learn_metric=self.learn_metric,
            route=self.route,
            partial_rows=self.uses_partial_rows(passes),
            random_state=self.random_state,
        )

    def _fit(self, passes: PassRunner, settings: KernelSettings) -> Embedding:
        return fit_kernel_correlations(passes, settings)
