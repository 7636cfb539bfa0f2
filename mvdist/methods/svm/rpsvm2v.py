"""The reduced privileged SVM for views that some rows lack."""

from mvdist.methods.svm.coupled import CoupledSVM


class RPSVM2V(CoupledSVM):
    """RPSVM-2V (Tian, Fu and Tang 2021): one problem over complete and incomplete rows.

    A view's function is f = k(x, L) v + b on its landmarks L. With margins m = y f, it minimises Σ
    ridge (‖v‖² + b²) / 2 over the views, plus for each complete row

        C₁ max(0, 1 - m₁, m₂) + C₂ max(0, 1 - m₂, m₁) + coupling max(0, |f₁ - f₂| - epsilon)

    and a plain hinge for each row with one view. With more views, each pair that a row has is tied
    in this way. A row is decided by the mean of its views' functions. It takes 3 passes up to
    10,000 rows, and usually 7 to 15 beyond. Each holds a Hessian of (all landmarks)² numbers for
    each class.

    `C`, `ridge` and the kernel's parameters take one value, or a list or dict by view. "auto" is
    chosen on held-out rows.

    Parameters
    ----------
    C : float or "auto", default="auto"
        The cost of a view's slack, for each row.
    coupling : float or "auto", default="auto"
        The cost of a disagreement, for each row. "auto" is a tenth of C.
    epsilon : float, default=0.001
        How far two views' functions may differ for free.
    ridge : float or "auto", default="auto"
        The weight of a view's norm. "auto" is 1 if C is given.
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
    class_weight : None, "sqrt", "balanced" or dict, default="sqrt"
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
    C_, ridge_, gamma_, scale_, n_landmarks_ : dict
        The values used for each view.
    coupling_ : float
        The cost of a disagreement that was used.
    objective_ : array of shape (classes,), or (1,) for two classes
        The minimum for each class against the rest.
    residual_, n_passes_ : float and int
        How far the worst objective may be above its minimum, as a share; and the passes made.

    Notes
    -----
    This is mvdist's own reading of the paper's abstract and of a third party's notes on it. The
    notes' reduced problem lacks two terms, which were restored from PSVM-2V. Results can differ
    from the authors'.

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
