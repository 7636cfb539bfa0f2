"""Two SVMs that are asked to agree, on Nyström features."""

from typing import Any

from mvdist.methods.svm.coupled import CoupledSVM
from mvdist.model.parameters import PerView


class SVM2K(CoupledSVM):
    """SVM-2K: an SVM for each view, with a cost for their disagreement.

    With margins m = y f, it minimises Σ ridge (‖w‖² + b²) / 2 over the views, plus for each row

        C₁ max(0, 1 - m₁) + C₂ max(0, 1 - m₂) + coupling max(0, |f₁ - f₂| - epsilon),

    less the terms of any view that the row lacks. With more views, each pair is tied. With every
    row as a landmark it is the exact kernel machine, with a penalised bias. A row is decided by
    the mean of its views' functions.

    Parameters
    ----------
    C : the cost of a view's slack, for each row; "auto" chooses it on held-out rows
    coupling : the cost of a disagreement, for each row; "auto" is a tenth of C
    epsilon : how far two views' functions may differ for free
    ridge : the weight of a view's norm. "auto" is 1 if C is given, and else is chosen with it.
    n_landmarks, kernel, gamma, degree, coef0, scale : as for `KernelCCA`
    class_weight : what a class's rows count for: None, "balanced", a dict by class, or "sqrt",
        which lies half way to "balanced" and keeps a small class from being ignored
    tol, max_iter : Newton's method stops within this share of the minimum, or after so many steps
    random_state : seeds the sample, and so the landmarks

    `C`, `ridge` and the kernel's parameters take one value or one a view. `CoupledSVM` and
    `KernelClassifier` list the attributes.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 60)
    >>> model = SVM2K(n_landmarks=10).fit([x, x**3], np.where(abs(x) < 0.5, "in", "out"))
    >>> model.predict([np.array([0.1, np.nan]), np.array([0.0, 0.9])])
    array(['in', 'out'], dtype=object)
    """

    _whitens = True
    _privileged = False

    def __init__(
        self,
        *,
        C: PerView[float | str] = "auto",
        coupling: float | str = "auto",
        epsilon: float = 0.1,
        ridge: PerView[float | str] = "auto",
        n_landmarks: PerView[int] = 300,
        kernel: PerView[str] = "rbf",
        gamma: PerView[float | str] = "auto",
        degree: PerView[int] = 3,
        coef0: PerView[float] = 1.0,
        scale: PerView[bool | str] = "auto",
        class_weight: Any = "sqrt",
        tol: float = 1e-4,
        max_iter: int = 500,
        random_state: int = 0,
    ) -> None:
        super().__init__(
            C=C,
            coupling=coupling,
            epsilon=epsilon,
            ridge=ridge,
            n_landmarks=n_landmarks,
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            scale=scale,
            class_weight=class_weight,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
