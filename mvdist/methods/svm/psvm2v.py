"""The privileged two-view SVM on Nyström features."""

from mvdist.methods.svm.coupled import CoupledSVM


class PSVM2V(CoupledSVM):
    """PSVM-2V (Tang, Tian, Zhang and Liu 2018): each view's margin bounds the other's slack.

    It has the loss of `RPSVM2V`, and penalises each function's norm in the kernel's own space,
    through Nyström features. With every row as a landmark it is the exact kernel machine, with a
    penalised bias. A row that lacks a view pays a plain hinge on the views that it has.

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
    >>> model = PSVM2V(n_landmarks=10).fit([x, x**3], np.where(abs(x) < 0.5, "in", "out"))
    >>> model.predict([np.array([0.1, np.nan]), np.array([0.0, 0.9])])
    array(['in', 'out'], dtype=object)
    """

    _whitens = True
    _privileged = True
