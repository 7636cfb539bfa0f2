"""What SVM-2K, PSVM-2V and RPSVM-2V share: an SVM for each view, tied on the rows they share."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from mvdist.engine.runner import PassRunner
from mvdist.methods.svm.base import CommonSettings, KernelClassifier, KernelRule, kernel_details
from mvdist.methods.svm.losses import coupled_hinges
from mvdist.methods.svm.trainer import COST_FACTOR, Trainer
from mvdist.model.parameters import (
    PerView,
    non_negative,
    number,
    per_view,
    positive_or_auto,
    stopping_rule,
)
from mvdist.model.preprocess import Preprocess

_COUPLING_SHARE = 0.1


class _Settings(NamedTuple):
    common: CommonSettings
    costs: dict[str, float | None]
    ridges: dict[str, float | None]
    coupling: float | None
    epsilon: float
    stopping: tuple[float, int]


class CoupledSVM(KernelClassifier):
    """Base of the SVMs with a function for each view, and a cost where two of them disagree."""

    _takes_one_view = False
    # Whether the norm is the kernel's own, or that of the weights on the landmarks' columns.
    _whitens: ClassVar[bool]
    # Whether a view's slack is at least the other views' margins.
    _privileged: ClassVar[bool]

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
        preprocess: Preprocess = None,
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
        self.preprocess = preprocess
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        return _Settings(
            self._common_settings(passes),
            per_view("C", self.C, passes.views, positive_or_auto),
            per_view("ridge", self.ridge, passes.views, positive_or_auto),
            number("0 or more", lambda value: value >= 0, auto=True)("coupling", self.coupling),
            non_negative("epsilon", self.epsilon),
            stopping_rule(self),
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> KernelRule:
        training, kernel_set = self._prepare(passes, settings.common, self._whitens)
        trainer, by_view = Trainer(training, kernel_set, *settings.stopping), kernel_set.by_view
        costs, ridges, coupling = _penalties(trainer, settings)
        problems = trainer.problems(
            list(by_view.values()),
            coupled_hinges(list(costs.values()), coupling, settings.epsilon, self._privileged),
            {inputs.kernels[0]: ridges[view] for view, inputs in by_view.items()},
            free_bias=False,
            # Against all the rest, a class that is nowhere the majority would get a constant.
            positive_weight=float(np.sqrt(len(training.classes) - 1)),
        )
        details = kernel_details(kernel_set) | {"C": costs, "ridge": ridges, "coupling": coupling}
        return self._svm_rule(trainer, trainer.solve(problems), details)


def _penalties(
    trainer: Trainer, settings: _Settings
) -> tuple[dict[str, float], dict[str, float], float]:
    """Return each view's C and ridge, and the coupling.

    Automatic values differ in ridge and not in C, which would push the cheaper view's margin to 0.
    """
    by_view = trainer.kernel_set.by_view
    best = dict.fromkeys(by_view, 1.0)
    if any(settings.costs[view] is None for view in by_view):
        best = {view: trainer.best_ridge(inputs) for view, inputs in by_view.items()}
    middle = float(np.exp(np.mean(np.log(list(best.values())))))
    costs = {view: settings.costs[view] or COST_FACTOR / middle for view in by_view}
    ridges = {view: settings.ridges[view] or best[view] / middle for view in by_view}
    automatic = _COUPLING_SHARE * min(costs.values())
    return costs, ridges, automatic if settings.coupling is None else settings.coupling
