"""The reduced privileged SVM for views that some rows lack."""

from mvdist.methods.svm.coupled import CoupledSVM


class RPSVM2V(CoupledSVM):
    """RPSVM-2V (Tian, Fu and Tang 2021): one problem over complete and incomplete rows.

    A view's function is f = k(x, L) v + b on its landmarks L. With margins m = y f, it minimises
    Σ ridge (‖v‖² + b²) / 2 over the views, plus for each complete row

        C₁ max(0, 1 - m₁, m₂) + C₂ max(0, 1 - m₂, m₁) + coupling max(0, |f₁ - f₂| - epsilon)

    and a plain hinge for each row with one view. With more views, each pair that a row has is
    tied in this way. A row is decided by the mean of its views' functions. Each Newton step takes
    a pass, which all the classes share, and no rows-by-landmarks matrix is held beyond a sample's.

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
    >>> model = RPSVM2V(n_landmarks=10).fit([x, x**3], np.where(abs(x) < 0.5, "in", "out"))
    >>> model.predict([np.array([0.1, np.nan]), np.array([0.0, 0.9])])
    array(['in', 'out'], dtype=object)
    """

    _whitens = False
    _privileged = True
