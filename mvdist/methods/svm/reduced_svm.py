"""The reduced SVM: a squared hinge on the kernel's values with a few landmarks."""

from typing import Any

from mvdist.data.base import Corpus
from mvdist.methods.svm.base import (
    KernelClassifier,
    Shared,
    one_kernel_each,
    outputs_of,
    positive_or_auto,
)
from mvdist.methods.svm.margin_losses import SquaredHinge
from mvdist.methods.svm.training import Training
from mvdist.model.parameters import PerView, stopping_rule

# The automatic C is this, divided by the ridge that suits least squares.
_COST_FACTOR = 3.0

_Settings = tuple[Shared, float | None, tuple[float, int]]


class ReducedSVM(KernelClassifier):
    """RSVM (Lee and Mangasarian) on the kernel columns of one or more views, side by side.

    With f = Σ k(x, L) v + b over the views, it minimises ‖v‖² + b² + C Σ max(0, 1 - y f)², halved.
    In that fit an absent view has its usual kernel values. The same passes fit an SVM to each view
    alone, and those decide the rows that lack a view.

    Parameters
    ----------
    C : the cost of a row's squared slack; "auto" chooses it on held-out rows
    n_landmarks, kernel, gamma, degree, coef0, scale : as for `KernelCCA`; one value or one a view
    class_weight : None, "sqrt", "balanced", or a dict by class of what its rows count for
    tol, max_iter : Newton's method stops within this share of the minimum, or after so many steps
    random_state : seeds the sample, and so the landmarks

    Attributes
    ----------
    C_ : that of the SVM on all the views
    objective_ : of each class against the rest; with two classes there is one
    residual_ : an estimate of how far the worst objective is above its minimum, as a share of it.
        `KernelClassifier` lists the other attributes.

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
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> _Settings:
        shared = self._shared(corpus, one_kernel_each(self, corpus))
        return shared, positive_or_auto("C", self.C), stopping_rule(self)

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        shared, cost, stopping = settings
        labelled, design = self._prepare(corpus, shared, whiten=False)
        training, outputs = Training(labelled, design, *stopping), outputs_of(design)
        costs = [cost or _COST_FACTOR / training.ridge(output) for output in outputs]
        ridges = dict.fromkeys(design.joint.banks, 1.0)
        heads, solutions = training.fit_heads(
            [
                training.problems([output], SquaredHinge(own), ridges, free_bias=False)
                for output, own in zip(outputs, costs, strict=True)
            ]
        )
        self.C_ = costs[0]
        self._finish(labelled, design, heads)
        residuals = [own.residual for own in solutions]
        self._record(solutions[: len(labelled.positives)], residuals, *stopping)
