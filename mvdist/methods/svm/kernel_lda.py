"""Kernel discriminant analysis on Nyström features."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.linalg.covariance import Array
from mvdist.methods.svm.base import (
    KernelClassifier,
    Shared,
    one_kernel_each,
    outputs_of,
    positive_or_auto,
)
from mvdist.methods.svm.design import Design, _with
from mvdist.methods.svm.discriminant import discriminant
from mvdist.methods.svm.heads import Head, Heads
from mvdist.methods.svm.labelled import Labelled
from mvdist.methods.svm.labelled_rows import BankMoments
from mvdist.methods.svm.margin_sums import Output
from mvdist.methods.svm.training import SampleFeatures
from mvdist.model.decider import Decider
from mvdist.model.parameters import PerView


class KernelLDA(KernelClassifier):
    """Fisher's discriminant on the Nyström features of one or more views, side by side.

    It solves S_b w = λ (S_w + ridge I) w, with the covariances between and within the classes, and
    gives a row the class of the nearest projected mean, allowing for the classes' sizes. In that
    fit an absent view has its usual features. Each view gets a discriminant of its own too, and
    those decide the rows that lack a view. It takes three passes: counts, a sample and moments.

    Parameters
    ----------
    ridge : added to the variances of the features, whose kernels have a mean diagonal of 1; "auto"
        chooses it on held-out rows
    n_landmarks, kernel, gamma, degree, coef0, scale : as for `KernelCCA`; one value or one a view
    class_weight : multiplies a class's prior. None keeps the classes' shares of the rows,
        "balanced" makes them equal, "sqrt" lies between, and a dict has factors by class.
    random_state : seeds the sample, and so the landmarks

    Attributes
    ----------
    ridge_ : that of the discriminant on all the views
    eigenvalues_ : λ for each direction that `transform` gives. `KernelClassifier` lists the other
        attributes.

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
        self.random_state = random_state

    def predict_proba(self, views: Views) -> Any:
        """(rows, classes), if each class's features are Gaussian; NaN for a row without a view."""
        check_is_fitted(self)
        shape = (len(self.classes_),)
        values = self._of_rows(views, lambda decider: partial(_probabilities, decider), shape)
        return values.set_axis(self.classes_, axis=1) if hasattr(values, "set_axis") else values

    def transform(self, views: Views) -> Any:
        """(rows, directions): at most one fewer than the classes. NaN for a row without a view."""
        check_is_fitted(self)
        project = partial(_projected, self.heads_, self.projection_)
        return self._of_rows(
            views, lambda decider: partial(project, decider), self.eigenvalues_.shape
        )

    def _settings(self, corpus: Corpus) -> tuple[Shared, float | None]:
        shared = self._shared(corpus, one_kernel_each(self, corpus))
        return shared, positive_or_auto("ridge", self.ridge)

    def _fit(self, corpus: Corpus, settings: tuple[Shared, float | None]) -> None:
        shared, ridge = settings
        labelled, design = self._prepare(corpus, shared, whiten=True)
        outputs, heads = outputs_of(design), {}
        totals = [] if ridge else _total_ridges(labelled, design)
        moments = BankMoments(labelled.usable, design.banks, design.bases, tuple(outputs))
        for at, by_class in enumerate(labelled.reduce(moments, "Summarising classes")):
            added = ridge or float(totals[at] / by_class.n_rows)
            found = discriminant(
                by_class.weight, by_class.mean, by_class.scatter, added, labelled.class_weights
            )
            heads[outputs[at]] = _head(design, outputs[at], found.weights, found.biases)
            if at == 0:
                self.ridge_, self.eigenvalues_ = added, found.ratios
                self.projection_ = _head(design, outputs[0], found.axes, -found.mean @ found.axes)
        self._finish(labelled, design, heads, probabilistic=True)


def _total_ridges(labelled: Labelled, design: Design) -> list[float]:
    """Ridges for the scatter, which does not average over rows, so that a retrain can keep them."""

    def choose() -> tuple[list[float], None]:
        return list(map(SampleFeatures(labelled, design).ridge, outputs_of(design))), None

    return labelled.corpus.remember(
        "ridges", design, lambda passes: _with(labelled, passes, choose)
    )


def _head(design: Design, output: Output, weights: Array, biases: Array) -> Head:
    pieces = np.split(weights, np.cumsum([design.widths[bank] for bank in output.banks])[:-1])
    by_bank = zip(output.banks, pieces, strict=True)
    return Head({bank: design.bases[bank] @ own for bank, own in by_bank}, biases)


def _probabilities(decider: Decider, block: Block) -> Array:
    return softmax(decider.decisions(block), axis=1)


def _projected(heads: Heads, projection: Head, decider: Decider, block: Block) -> Array:
    return heads.outputs(projection, decider.in_order(block))
