"""Multiple kernel learning: an SVM on a combination of kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mvdist.data.base import Corpus
from mvdist.errors import InputError
from mvdist.features.kernels import KERNELS, Kernel
from mvdist.fitting.kernel_maps import KernelRequest, gamma_of
from mvdist.linalg.covariance import Array
from mvdist.methods.svm.base import (
    KernelClassifier,
    Shared,
    not_negative,
    outputs_of,
    positive_or_auto,
    scale_choice,
)
from mvdist.methods.svm.design import Design, Requests
from mvdist.methods.svm.kernel_rules import (
    Weighed,
    aligned,
    easy,
    simple,
    weighted_problems,
)
from mvdist.methods.svm.kernel_weights import normalised
from mvdist.methods.svm.margin_losses import hinge
from mvdist.methods.svm.margin_sums import Output
from mvdist.methods.svm.training import Training
from mvdist.model.parameters import (
    PerView,
    number,
    one_of,
    per_view,
    positive_integer,
    stopping_rule,
)

RULES = ("centred_alignment", "alignment", "mean", "product", "easymkl", "simplemkl")
# The automatic C is this, divided by the ridge that suits least squares.
_COST_FACTOR = 3.0
_USUAL_KERNEL = {"kernel": "rbf", "gamma": "auto", "degree": 3, "coef0": 1.0}


class _Settings(NamedTuple):
    shared: Shared
    rule: str
    cost: float | None
    easymkl_lambda: float
    stopping: tuple[float, int]


class MKL(KernelClassifier):
    """A hinge-loss SVM on K = Σ η K over views and kernels, each scaled to a mean diagonal of 1.

    In that fit an absent view has its usual kernel values. An SVM on each view's own kernels is
    fitted too, and those decide the rows that lack a view. All the classes share the weights η.

    Parameters
    ----------
    rule : how the kernels are combined

        - "centred_alignment": the η ≥ 0 whose centred kernel is closest to that of the labels
        - "alignment": η in proportion to each kernel's own alignment with the labels
        - "mean", "product": fixed
        - "easymkl": η in proportion to each kernel's part in the distance between the classes
        - "simplemkl": the η that gives the SVM its lowest objective
    kernels : one kernel or a list, which every view gets, or a dict of those by view. A kernel is
        a name, as for `KernelCCA`; in a list it can be a dict with any of "kernel", "gamma",
        "degree" and "coef0".
    C : the cost of a row's slack; "auto" chooses it on held-out rows
    easymkl_lambda : between 0 (the classes' nearest points count) and 1 (their means do)
    n_landmarks, scale : as for `KernelCCA`; one value or one a view. Each kernel has landmarks.
    class_weight : None, "sqrt", "balanced", or a dict by class of what its rows count for
    tol, max_iter : Newton's method stops within this share of the minimum, or after so many steps
    random_state : seeds the sample, and so the landmarks

    Attributes
    ----------
    weights_ : for each view, an array with η for each of its kernels. Together they sum to 1; under
        "product" each is 1.
    kernels_ : for each view, a list in the same order, of dicts with "kernel", "gamma", "scale"
        and "n_landmarks"
    C_, objective_ : of the SVMs on all the views, with an objective for each class against the rest
    residual_ : an estimate of how far the worst objective is above its minimum, as a share of it

    Examples
    --------
    >>> import numpy as np
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> model = MKL(n_landmarks=30).fit({"signal": signal, "noise": noise}, signal[:, 0] > 0)
    >>> model.weights_["signal"].round(1)
    array([1.])
    """

    def __init__(
        self,
        rule: str = "centred_alignment",
        *,
        kernels: Any = "rbf",
        C: float | str = "auto",
        easymkl_lambda: float = 0.1,
        n_landmarks: PerView[int] = 300,
        scale: PerView[bool | str] = "auto",
        class_weight: Any = None,
        tol: float = 1e-4,
        max_iter: int = 500,
        random_state: int = 0,
    ) -> None:
        self.rule = rule
        self.kernels = kernels
        self.C = C
        self.easymkl_lambda = easymkl_lambda
        self.n_landmarks = n_landmarks
        self.scale = scale
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> _Settings:
        between = number("above 0 and below 1", lambda value: 0 < value < 1)
        return _Settings(
            self._shared(corpus, self._requests(list(corpus.views))),
            one_of(*RULES)("rule", self.rule),
            positive_or_auto("C", self.C),
            between("easymkl_lambda", self.easymkl_lambda),
            stopping_rule(self),
        )

    def _requests(self, views: list[str]) -> Requests:
        given = self.kernels
        by_view = given if isinstance(given, Mapping) else dict.fromkeys(views, given)
        kernels = per_view("kernels", by_view, views, _kernel_list)
        scales = per_view("scale", self.scale, views, scale_choice)
        counts = per_view("n_landmarks", self.n_landmarks, views, positive_integer)
        return {
            view: tuple(KernelRequest(*own, scales[view], counts[view]) for own in kernels[view])
            for view in views
        }

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        labelled, design = self._prepare(corpus, settings.shared, True, settings.rule == "product")
        training, outputs = Training(labelled, design, *settings.stopping), outputs_of(design)
        weighed, self.C_ = _weigh(training, settings)
        by_bank = np.ones(len(design.banks))
        by_bank[list(design.joint.banks)] = weighed.weights
        by_head = [weighted_problems(training, outputs[0], weighed.weights, hinge(self.C_))]
        for output in outputs[1:]:
            own = normalised(by_bank[list(output.banks)])
            loss = hinge(_cost(training, settings, output, own))
            by_head.append(weighted_problems(training, output, own, loss))
        heads, solutions = training.fit_heads(by_head, weighed.solutions)
        self.weights_ = {view: by_bank[list(own.banks)] for view, own in design.own.items()}
        self._finish(labelled, design, heads)
        shares = {view: float(own.sum()) for view, own in self.weights_.items()}
        self.heads_ = replace(self.heads_, shares=shares)
        residuals = [weighed.residual, *(own.residual for own in solutions)]
        self._record(solutions[: len(labelled.positives)], residuals, *settings.stopping)

    def _describe_kernels(self, design: Design) -> None:
        factors = [factor for bank in design.joint.banks for factor in design.banks[bank].factors]
        found = [
            {
                "kernel": own.columns.kernel.name,
                "gamma": gamma_of(own.columns.kernel),
                "scale": scale,
                "n_landmarks": own.columns.width,
            }
            for own, scale in zip(factors, design.scales, strict=True)
        ]
        self.kernels_ = {view: [found[at] for at in own.banks] for view, own in design.own.items()}

    def _findings(self) -> dict[str, Any]:
        weights, gammas = {}, {}
        for view, kernels in self.kernels_.items():
            names = [own["kernel"] for own in kernels]
            for at, name in enumerate(names):
                key = f"{view} {name} {at + 1}" if names.count(name) > 1 else f"{view} {name}"
                weights[key], gammas[key] = float(self.weights_[view][at]), kernels[at]["gamma"]
        return {"kernel weights": weights, "gamma": gammas} | super()._findings()


def _weigh(training: Training, settings: _Settings) -> tuple[Weighed, float]:
    """The kernels' weights, and the C of the SVM on their sum."""
    joint = training.design.joint
    weighed = Weighed(normalised(np.ones(len(joint.banks))))
    match settings.rule if len(joint.banks) > 1 else "mean":
        case "simplemkl":
            cost = _cost(training, settings, joint, weighed.weights)
            return simple(training, cost), cost
        case "easymkl":
            weighed = easy(training, settings.easymkl_lambda)
        case "alignment" | "centred_alignment":
            weighed = aligned(training, centred=settings.rule != "alignment")
    return weighed, _cost(training, settings, joint, weighed.weights)


def _cost(training: Training, settings: _Settings, output: Output, weights: Array) -> float:
    return settings.cost or _COST_FACTOR / training.ridge(output, weights)


def _kernel_list(name: str, value: Any) -> list[tuple[Kernel, float | None]]:
    entries = value if isinstance(value, list | tuple) else [value]
    if not entries:
        raise InputError(f"{name} must have at least one kernel for each view")
    return [_kernel(name, entry) for entry in entries]


def _kernel(name: str, entry: Any) -> tuple[Kernel, float | None]:
    own = _USUAL_KERNEL | (dict(entry) if isinstance(entry, Mapping) else {"kernel": entry})
    if len(own) > len(_USUAL_KERNEL):
        raise InputError(f"a dict in {name} may have {', '.join(_USUAL_KERNEL)}, got {entry!r}")
    kernel = Kernel(
        one_of(*KERNELS)(f"each of {name}", own["kernel"]),
        degree=positive_integer(f"a degree in {name}", own["degree"]),
        coef0=not_negative(f"a coef0 in {name}", own["coef0"]),
    )
    return kernel, positive_or_auto(f"a gamma in {name}", own["gamma"])
