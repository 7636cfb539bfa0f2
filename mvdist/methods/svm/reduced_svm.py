"""The reduced SVM: a squared hinge on the kernel's values with a few landmarks."""

from typing import Any

from mvdist.engine.runner import PassRunner
from mvdist.methods.svm.base import CommonSettings, KernelClassifier, KernelRule, kernel_details
from mvdist.methods.svm.losses import SquaredHinge
from mvdist.methods.svm.trainer import COST_FACTOR, Trainer
from mvdist.model.parameters import PerView, positive_or_auto, stopping_rule
from mvdist.model.preprocess import Preprocess

_Settings = tuple[CommonSettings, float | None, tuple[float, int]]


class ReducedSVM(KernelClassifier):
    """RSVM (Lee and Mangasarian 2001) on the kernel values of one or more views, side by side.

    With f = Σ k(x, L) v + b over the views, it minimises ‖v‖² + b² + C Σ max(0, 1 - y f)², halved.
    In that fit an absent view has its mean kernel values. The same passes fit an SVM to each view
    alone, and those decide the rows that lack a view. It takes 3 passes up to 10,000 rows, and
    usually 7 to 15 beyond. Each holds a Hessian of (all landmarks)² numbers for each class.

    The kernel's parameters take one value, or a list or dict by view. "auto" is chosen on held-out
    rows.

    Parameters
    ----------
    C : float or "auto", default="auto"
        The cost of a row's squared slack.
    n_landmarks : int, default=300
        The most landmarks that a kernel has. Time and memory grow with the square. They are sampled
        rows, which for an RBF kernel move to better places if there are many more rows.
    kernel : {"rbf", "laplacian", "polynomial", "cosine", "linear", "precomputed"}, default="rbf"
        The kernel, as scikit-learn defines it. With "precomputed" the view is the kernel itself, in
        memory: (rows, rows) to fit, and (new rows, training rows) afterwards.
    gamma : float or "auto", default="auto"
        The kernel's coefficient, for the scaled columns.
    degree, coef0 : int and float, default=3 and 1.0
        The polynomial kernel's power and constant.
    scale : {"auto", True, False, "range", "odd", "shared"}, default="auto"
        True standardises the columns, "range" divides them by their range, "shared" then weights
        them by how well the classes and the other views predict them, "odd" rescales only those in
        very different units, and False leaves them.
    class_weight : None, "sqrt", "balanced" or dict, default=None
        What each class's rows count for. "sqrt" lies half way to "balanced".
    tol, max_iter : float and int, default=1e-4 and 500
        Newton's method stops within this share of the minimum, or after so many steps.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Seeds the sample, and so the landmarks.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels.
    C_ : float
        The cost in the SVM on all the views.
    gamma_, scale_, n_landmarks_ : dict
        The values used for each view.
    objective_ : array of shape (classes,), or (1,) for two classes
        The minimum for each class against the rest.
    residual_, n_passes_ : float and int
        How far the worst objective may be above its minimum, as a share; and the passes made.

    Notes
    -----
    This is mvdist's own reading of the paper, from a third party's notes. It was not checked
    against the text, so results can differ from the authors'.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 60)
    >>> ReducedSVM(n_landmarks=10).fit([x], abs(x) < 0.5).predict([np.array([0.1, 0.9])])
    array([ True, False])
    """

    def __init__(
        self,
        *,
        C: float | str = "auto",
        n_landmarks: PerView[int] = 300,
        kernel: PerView[str] = "rbf",
        gamma: PerView[float | str] = "auto",
        degree: PerView[int] = 3,
        coef0: PerView[float] = 1.0,
        scale: PerView[bool | str] = "auto",
        class_weight: Any = None,
        tol: float = 1e-4,
        max_iter: int = 500,
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.n_landmarks = n_landmarks
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        return self._common_settings(passes), positive_or_auto("C", self.C), stopping_rule(self)

    def _fit(self, passes: PassRunner, settings: _Settings) -> KernelRule:
        common, given_cost, stopping = settings
        training, kernel_set = self._prepare(passes, common, whiten=False)
        trainer = Trainer(training, kernel_set, *stopping)
        ridges, costs, problems = dict.fromkeys(kernel_set.joint.kernels, 1.0), [], []
        for inputs in kernel_set.functions:
            costs.append(given_cost or COST_FACTOR / trainer.best_ridge(inputs))
            problems += trainer.problems([inputs], SquaredHinge(costs[-1]), ridges, free_bias=False)
        details = kernel_details(kernel_set) | {"C": costs[0]}
        return self._svm_rule(trainer, trainer.solve(problems), details)
