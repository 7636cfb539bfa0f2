"""What SVM-2K, PSVM-2V and RPSVM-2V share: an SVM for each view, tied on the rows they share."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from mvdist.data.base import Corpus
from mvdist.methods.svm.base import (
    KernelClassifier,
    Shared,
    not_negative,
    one_kernel_each,
    positive_or_auto,
)
from mvdist.methods.svm.margin_losses import coupled_hinges
from mvdist.methods.svm.training import Training
from mvdist.model.parameters import PerView, number, per_view, stopping_rule

_COUPLING_SHARE = 0.1


class _Settings(NamedTuple):
    shared: Shared
    costs: dict[str, float | None]
    ridges: dict[str, float | None]
    coupling: float | None
    epsilon: float
    stopping: tuple[float, int]


class CoupledSVM(KernelClassifier):
    """Base of the SVMs with a function for each view.

    Attributes
    ----------
    C_, ridge_ : for each view
    coupling_ : the cost of a disagreement
    objective_ : of each class against the rest; with two classes there is one
    residual_ : an estimate of how far the worst objective is above its minimum, as a share of it
    """

    _takes_one_view = False
    # Whether the norm is the kernel's own, or that of the weights on the landmarks' columns.
    _whitens: ClassVar[bool]
    _privileged: ClassVar[bool]
    # The automatic C is this, divided by the ridge that suits least squares.
    _cost_factor: ClassVar[float] = 3.0

    def __init__(
        self,
        *,
        C: PerView[float | str] = "auto",
        coupling: float | str = "auto",
        epsilon: float = 0.001,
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
        self.C = C
        self.coupling = coupling
        self.epsilon = epsilon
        self.ridge = ridge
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
        return _Settings(
            self._shared(corpus, one_kernel_each(self, corpus)),
            per_view("C", self.C, list(corpus.views), positive_or_auto),
            per_view("ridge", self.ridge, list(corpus.views), positive_or_auto),
            number("0 or more", lambda value: value >= 0, auto=True)("coupling", self.coupling),
            not_negative("epsilon", self.epsilon),
            stopping_rule(self),
        )

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        labelled, design = self._prepare(corpus, settings.shared, self._whitens)
        training = Training(labelled, design, *settings.stopping)
        self._choose_penalties(training, settings)
        costs, outputs = list(self.C_.values()), list(design.own.values())
        loss = coupled_hinges(costs, self.coupling_, settings.epsilon, self._privileged)
        ridges = {output.banks[0]: self.ridge_[view] for view, output in design.own.items()}
        # Against all the rest, a class that is nowhere the majority would get a constant.
        favour = float(np.sqrt(len(self.classes_) - 1))
        problems = training.problems(outputs, loss, ridges, free_bias=False, favour=favour)
        solutions = training.solve(problems)
        task = problems[0].task
        heads = {own: training.head(task, solutions, at) for at, own in enumerate(outputs)}
        self._finish(labelled, design, heads)
        self._record(solutions, [own.residual for own in solutions], *settings.stopping)

    def _choose_penalties(self, training: Training, settings: _Settings) -> None:
        """Views differ in ridge and not in C, which would push the cheaper one's margin to 0."""
        own = training.design.own
        wanted = dict.fromkeys(own, 1.0)
        if any(settings.costs[view] is None for view in own):
            wanted = {view: training.ridge(output) for view, output in own.items()}
        middle = float(np.exp(np.mean(np.log(list(wanted.values())))))
        self.C_ = {view: settings.costs[view] or self._cost_factor / middle for view in own}
        self.ridge_ = {view: settings.ridges[view] or wanted[view] / middle for view in own}
        usual = _COUPLING_SHARE * min(self.C_.values())
        self.coupling_ = usual if settings.coupling is None else settings.coupling
