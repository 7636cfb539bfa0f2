"""What the kernel classifiers share: their parameters, the steps before solving, and the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mvdist.data.base import Corpus, ViewSpec
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.kernel_maps import gamma_of, kernel_requests, precomputed_views
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.svm.kernel_choice import Requests, choose_kernels
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.machine import KernelMachine, LinearFunction
from mvdist.methods.svm.newton import NewtonSolution
from mvdist.methods.svm.trainer import Trainer
from mvdist.methods.svm.training_set import SAMPLE_ROWS, ClassWeight, TrainingSet, label_text
from mvdist.model.classifier import Classifier
from mvdist.model.complete_rows import report_left_out
from mvdist.model.decider import Rule
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.parameters import positive, seed_of
from mvdist.model.tags import Tags


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelRule(DecisionRule):
    """A fitted kernel classifier, whose machine is `heads`."""

    heads: KernelMachine

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        kernel_set: KernelSet,
        functions: Mapping[Inputs, LinearFunction],
        details: Mapping[str, Any],
        *,
        probabilistic: bool = False,
        view_weights: Mapping[str, float] | None = None,
    ) -> Self:
        """Return the rule with these functions, which reports the `details` and its passes."""
        machine = KernelMachine(
            kernel_set.kernels,
            {view: functions[inputs] for view, inputs in kernel_set.by_view.items()},
            # A joint function would count a view against any class that never had it.
            functions.get(kernel_set.joint) if training.counts.all() else None,
            dict(zip(training.views, training.counts.T > 0, strict=True)),
            probabilistic,
            view_weights,
        )
        return cls(
            heads=machine,
            classes=training.classes,
            n_rows=training.n_rows + training.n_unlabelled,
            details={**details, "n_passes": training.n_passes},
        )

    def rule(self) -> Rule:
        return self.heads

    def probability_rule(self) -> Rule:
        if not (self.heads.probabilistic or self.heads.calibrations):
            raise InputError(
                "the model was saved by an mvdist that gave it no probabilities; fit it again to "
                "use predict_proba"
            )
        return self.heads.probabilities

    def findings(self) -> dict[str, Any]:
        names = ("C", "coupling", "ridge", "n_passes", "residual")
        details = self.details
        return {name.removeprefix("n_"): details[name] for name in names if name in details}


class CommonSettings(NamedTuple):
    """The checked parameters that every kernel classifier has."""

    requests: Requests
    class_weight: ClassWeight
    seed: int


class KernelClassifier(Classifier):
    """Base of the classifiers that are linear in a row's kernel values with some landmarks."""

    tags = Tags(needs_labels=True, partial_rows=True, wide_views=True, probabilities=True)
    fitted_type = KernelRule

    kernel: Any
    class_weight: Any
    random_state: Any

    _takes_one_view: ClassVar[bool] = True

    @property
    def _reads_unlabelled_rows(self) -> bool:
        return False

    def _check_views(self, corpus: Corpus) -> None:
        if not (self._takes_one_view and len(corpus.views) == 1):
            super()._check_views(corpus)

    def _precomputed_views(self, views: list[str]) -> list[str]:
        return precomputed_views(self.kernel, views)

    def _requests(self, views: Mapping[str, ViewSpec]) -> Requests:
        """Return the kernels asked of each view. By default that is one."""
        names = ("n_landmarks", "kernel", "gamma", "degree", "coef0", "scale")
        requests = kernel_requests(views, **{name: getattr(self, name) for name in names})
        return {view: (request,) for view, request in requests.items()}

    def _common_settings(self, passes: PassRunner) -> CommonSettings:
        requests = self._requests(passes.views)
        width = sum(min(count, passes.n_rows) for count in _landmark_counts(requests))
        n_sampled = min(passes.n_rows, 2 * max(SAMPLE_ROWS, 4 * width // len(requests)))
        require_local_memory(8 * width * (8 * width + 3 * n_sampled))
        weight = _class_weight(self.class_weight)
        return CommonSettings(requests, weight, seed_of(self.random_state))

    def _prepare(
        self, passes: PassRunner, settings: CommonSettings, whiten: bool, product: bool = False
    ) -> tuple[TrainingSet, KernelSet]:
        """Count the classes and choose the kernels; `choose_kernels` explains the two flags."""
        requests, class_weight, seed = settings
        most = max(_landmark_counts(requests))
        training = TrainingSet(passes, type(self).__name__, class_weight, most, seed)
        if not self._reads_unlabelled_rows:
            report_left_out(training.n_rows, passes, "have no label or no view")
        return training, choose_kernels(training, requests, whiten, product)

    def _svm_rule(
        self,
        trainer: Trainer,
        solutions: Sequence[NewtonSolution],
        details: Mapping[str, Any],
        view_weights: Mapping[str, float] | None = None,
        other_residual: float = 0.0,
    ) -> KernelRule:
        """Return the calibrated rule of these SVMs, and warn if any has not converged.

        The objectives that it reports are those of the first SVM for each class.
        """
        residual = max(other_residual, *(solution.residual for solution in solutions))
        if residual > trainer.tol:
            warn_unconverged(type(self).__name__, trainer.max_iter)
        training, (functions, held_out) = trainer.training, trainer.fitted(solutions)
        objective = np.array([found.objective for found in solutions[: len(training.positives)]])
        details = {**details, "objective": objective, "residual": residual}
        rule = self.fitted_type.of(
            training, trainer.kernel_set, functions, details, view_weights=view_weights
        )
        return replace(rule, heads=trainer.calibrated(rule.heads, held_out))


def kernel_details(kernel_set: KernelSet) -> dict[str, Any]:
    """Return the gamma, scale and number of landmarks by view, where each view has one kernel."""
    numbers = {view: inputs.kernels[0] for view, inputs in kernel_set.by_view.items()}
    columns = {view: kernel_set.kernels[at].factors[0].columns for view, at in numbers.items()}
    return {
        "gamma": {view: gamma_of(columns[view].kernel) for view in numbers},
        "scale": {view: kernel_set.scales[at] for view, at in numbers.items()},
        "n_landmarks": {view: columns[view].width for view in numbers},
    }


def _landmark_counts(requests: Requests) -> list[int]:
    return [request.n_landmarks for view in requests for request in requests[view]]


def _class_weight(value: Any) -> ClassWeight:
    """Check `class_weight`. A job file can spell a label only as text, so keys become text."""
    if isinstance(value, Mapping):
        return {label_text(label): positive("class_weight", value[label]) for label in value}
    if value is None or (isinstance(value, str) and value in ("sqrt", "balanced")):
        return value
    raise InputError(
        f"class_weight must be None, 'sqrt', 'balanced' or a dict by class, got {value!r}"
    )
