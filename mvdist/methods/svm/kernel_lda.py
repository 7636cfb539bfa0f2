"""Kernel discriminant analysis on Nyström features."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array, Codes, Mask
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.linalg.decompositions import svd
from mvdist.linalg.moments import Moments, total
from mvdist.methods.svm.base import CommonSettings, KernelClassifier, KernelRule, kernel_details
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.leave_out import CALIBRATION_ROWS
from mvdist.methods.svm.machine import KernelMachine, LinearFunction
from mvdist.methods.svm.reductions import FeatureMoments
from mvdist.methods.svm.sample_features import SampleFeatures
from mvdist.model.calibration import Calibration
from mvdist.model.decider import Decider
from mvdist.model.parameters import PerView, positive_or_auto
from mvdist.model.preprocess import Preprocess
from mvdist.reductions.folds import N_FOLDS

_Settings = tuple[CommonSettings, float | None]


class KernelLDA(KernelClassifier):
    """Fisher's discriminant on the Nyström features of one or more views (Mika et al. 1999).

    It solves S_b w = λ (S_w + ridge I) w, with the covariances between and within the classes, and
    gives a row the class of the nearest projected mean, allowing for the classes' sizes. In that
    fit an absent view has its mean features. Each view gets a discriminant of its own too, and
    those decide the rows that lack a view. Its decision values are the log posteriors of Gaussian
    classes, and its probabilities are those after calibration on held-out rows. It takes three
    passes, or four if it moves its landmarks, and holds (all landmarks)² numbers.

    The kernel's parameters take one value, or a list or dict by view. "auto" is chosen on held-out
    rows.

    Parameters
    ----------
    ridge : float or "auto", default="auto"
        Added to the variances of the features, whose kernels have a mean diagonal of 1.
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
        Multiplies each class's prior. "balanced" makes them equal, and "sqrt" lies half way.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Seeds the sample, and so the landmarks.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels.
    ridge_ : float
        The ridge of the discriminant on all the views.
    eigenvalues_ : array of shape (directions,)
        λ for each direction that `transform` gives.
    gamma_, scale_, n_landmarks_ : dict
        The values used for each view.
    n_passes_ : int
        How often the fit read the rows.

    Notes
    -----
    This is mvdist's own reading of the paper, on landmarks, and was not checked against the text.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 60)
    >>> model = KernelLDA(n_landmarks=10).fit([x], abs(x) < 0.5)
    >>> model.predict_proba([np.array([0.1, 0.9])]).round(1)
    array([[0., 1.],
           [1., 0.]])
    """

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        n_landmarks: PerView[int] = 300,
        kernel: PerView[str] = "rbf",
        gamma: PerView[float | str] = "auto",
        degree: PerView[int] = 3,
        coef0: PerView[float] = 1.0,
        scale: PerView[bool | str] = "auto",
        class_weight: Any = None,
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.class_weight = class_weight
        self.preprocess = preprocess
        self.random_state = random_state

    def transform(self, views: Views) -> Any:
        """Project rows on the discriminant directions, of which there are fewer than classes.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views. One that is absent counts as its mean features.

        Returns
        -------
        array of shape (rows, directions)
            NaN for a row without a view. DataFrames give a DataFrame, and a corpus a Dask array.
        """
        check_is_fitted(self)
        project = partial(_projected, self.heads_, self.projection_)
        shape = self.eigenvalues_.shape
        return self._of_rows(views, lambda decider: partial(project, decider), shape)

    def _settings(self, passes: PassRunner) -> _Settings:
        return self._common_settings(passes), positive_or_auto("ridge", self.ridge)

    def _fit(self, passes: PassRunner, settings: _Settings) -> KernelRule:
        common, given_ridge = settings
        training, kernel_set = self._prepare(passes, common, whiten=True)
        inputs, sample = kernel_set.functions, SampleFeatures(training, kernel_set)

        def choose_ridges(_: PassRunner) -> tuple[list[float], None]:
            """They are for the scatter, not the covariance, so they hold as rows are added."""
            return list(map(sample.best_ridge, inputs)), None

        totals = [] if given_ridge else passes.remember("ridges", kernel_set, choose_ridges)
        reduction = FeatureMoments(training.usable, kernel_set, tuple(inputs))
        functions, ridges, details = {}, {}, kernel_details(kernel_set)
        for at, by_class in enumerate(training.run(reduction, "Summarising classes", cached=True)):
            ridge = ridges[inputs[at]] = given_ridge or float(totals[at] / by_class.n_rows)
            found = _discriminant(by_class, ridge, training.class_weights)
            as_function = partial(_of_kernel_values, kernel_set, inputs[at])
            functions[inputs[at]] = as_function(found.weights, found.biases)
            if at == 0:
                projection = as_function(found.axes, -found.mean @ found.axes)
                details |= {"ridge": ridge, "eigenvalues": found.ratios, "projection": projection}
        rule = KernelRule.of(training, kernel_set, functions, details, probabilistic=True)
        # `retrain` keeps them until the rows have about doubled, and so reads only new rows.
        fit = (kernel_set, given_ridge, common.class_weight, training.n_rows.bit_length())
        calibrations = passes.remember(
            "calibrations", fit, lambda _: (_calibrations(rule.heads, sample, ridges), None)
        )
        return replace(rule, heads=replace(rule.heads, calibrations=calibrations))


def _calibrations(
    machine: KernelMachine, sample: SampleFeatures, ridges: Mapping[Inputs, float]
) -> tuple[Calibration, ...]:
    """Calibrate on the sample's first folds, each with discriminants of the other folds."""
    training, rows = sample.training, sample.rows
    folds = training.groups_of(training.sample) % N_FOLDS
    n_scored = np.searchsorted(np.bincount(folds).cumsum(), CALIBRATION_ROWS) + 1
    scored = folds < n_scored
    held_out = {
        inputs.view: _held_out_posteriors(
            sample, inputs, ridge, np.minimum(folds, n_scored), scored
        )
        for inputs, ridge in ridges.items()
    }
    weights = rows.weights[scored] / rows.weights[scored].mean()
    block = training.sample.take(scored)
    return machine.calibrated(held_out, block, rows.codes[scored], weights).calibrations


def _held_out_posteriors(
    sample: SampleFeatures, inputs: Inputs, ridge: float, folds: Codes, scored: Mask
) -> Array:
    """Return log posteriors (scored rows, classes), or NaN where no discriminant is left."""
    rows, class_weights = sample.rows, sample.training.class_weights
    features = np.hstack([rows.features[kernel] for kernel in inputs.kernels])
    # Centred, a narrow kernel's features cannot be too small to square in any fold.
    features -= features.mean(axis=0)
    used = np.ones(len(folds), bool) if inputs.view is None else rows.present[inputs.view]
    by_class = partial(
        centred_products, weights=sample.stands_for, groups=rows.codes, n_groups=len(class_weights)
    )
    by_fold = {
        f: by_class([features], np.flatnonzero(used & (folds == f))) for f in np.unique(folds)
    }
    posteriors = np.full((len(folds), len(class_weights)), np.nan)
    for fold in np.unique(folds[scored]):
        others = total(moments for other, moments in by_fold.items() if other != fold)
        if np.count_nonzero(others.weight) > 1:
            found = _discriminant(others, ridge, class_weights)
            biases = np.where(others.weight > 0, found.biases, -np.inf)
            posteriors[folds == fold] = features[folds == fold] @ found.weights + biases
    return posteriors[scored]


class _Discriminant(NamedTuple):
    """`x @ weights + biases` are log posteriors, up to a constant for each row.

    `(x - mean) @ axes` are the solutions of S_b w = λ (S_w + ridge I) w, with λ in `ratios`.
    """

    weights: Array
    biases: Array
    mean: Array
    axes: Array
    ratios: Array


def _discriminant(by_class: Moments, ridge: float, class_weights: Array) -> _Discriminant:
    """Solve linear discriminant analysis from class moments. A class without rows gets no prior."""
    counts, means, within = by_class.weight, by_class.mean, by_class.scatter
    n_rows, known = counts.sum(), counts > 0
    mean = counts @ means / n_rows
    # Rounding leaves the scatter a little indefinite, which a tiny ridge would not make up for.
    ridge = max(ridge, 1e-13 * (np.trace(within) / n_rows + np.sum((means - mean)[known] ** 2)))
    root = np.linalg.cholesky(within / n_rows + ridge * np.eye(len(within)))
    whitened = linalg.solve_triangular(root, (means - mean).T * known, lower=True)
    weights = linalg.solve_triangular(root.T, whitened)
    priors = np.log(np.where(known, counts * class_weights / n_rows, 1))
    biases = priors - mean @ weights - (whitened**2).sum(axis=0) / 2
    vectors, spreads, _ = svd(whitened * np.sqrt(counts / n_rows))
    vectors, spreads = vectors[:, : known.sum() - 1], spreads[: known.sum() - 1]
    # The first class lies on the negative side of each axis.
    vectors = vectors * np.where(whitened[:, known.argmax()] @ vectors > 0, -1, 1)
    return _Discriminant(
        weights, biases, mean, linalg.solve_triangular(root.T, vectors), spreads**2
    )


def _of_kernel_values(
    kernel_set: KernelSet, inputs: Inputs, weights: Array, biases: Array
) -> LinearFunction:
    """Return the function of kernel values that has these weights on the Nyström features."""
    edges = np.cumsum([kernel_set.widths[kernel] for kernel in inputs.kernels])
    parts = zip(inputs.kernels, np.split(weights, edges[:-1]), strict=True)
    return LinearFunction({at: kernel_set.whitenings[at] @ part for at, part in parts}, biases)


def _projected(
    machine: KernelMachine, projection: LinearFunction, decider: Decider, block: Block
) -> Array:
    return machine.values_of(projection, decider.in_order(block))
