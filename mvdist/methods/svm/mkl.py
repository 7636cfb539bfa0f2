"""Multiple kernel learning: an SVM on a combination of kernels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.kernels import KERNELS, PRECOMPUTED
from mvdist.fitting.kernel_maps import KernelRequest, gamma_of, kernel_requests
from mvdist.methods.svm.base import CommonSettings, KernelClassifier, KernelRule
from mvdist.methods.svm.kernel_choice import Requests
from mvdist.methods.svm.kernel_weights import (
    KernelWeights,
    by_alignment,
    easy_mkl,
    normalised,
    simple_mkl,
    weighted_problems,
)
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.losses import hinge
from mvdist.methods.svm.mkl_rules.bayesian import bayesian_weights
from mvdist.methods.svm.mkl_rules.boosted import boosted_weights
from mvdist.methods.svm.mkl_rules.semi_supervised import semi_supervised_weights
from mvdist.methods.svm.mkl_rules.unsupervised import unsupervised_weights
from mvdist.methods.svm.trainer import COST_FACTOR, Trainer
from mvdist.model.parameters import (
    PerView,
    number,
    one_of,
    per_view,
    positive_or_auto,
    stopping_rule,
)
from mvdist.model.preprocess import Preprocess

_WITH_UNLABELLED_ROWS = ("semi_supervised", "unsupervised")
RULES = (
    *("centred_alignment", "alignment", "mean", "product", "easymkl", "simplemkl"),
    *("bayesian", "boosted", *_WITH_UNLABELLED_ROWS),
)
_KERNEL_KEYS = ("kernel", "gamma", "degree", "coef0")


class _Settings(NamedTuple):
    common: CommonSettings
    rule: str
    cost: float | None
    easymkl_lambda: float
    stopping: tuple[float, int]


@dataclass(frozen=True, kw_only=True, eq=False)
class MKLRule(KernelRule):
    """A fitted `MKL`, whose findings include each kernel's weight and gamma."""

    def findings(self) -> dict[str, Any]:
        weights, gammas = {}, {}
        for view, kernels in self.details["kernels"].items():
            names = [kernel["kernel"] for kernel in kernels]
            for at, name in enumerate(names):
                key = f"{view} {name} {at + 1}" if names.count(name) > 1 else f"{view} {name}"
                weights[key] = float(self.details["weights"][view][at])
                gammas[key] = kernels[at]["gamma"]
        return {"kernel weights": weights, "gamma": gammas} | super().findings()


class MKL(KernelClassifier):
    """A hinge-loss SVM on K = Σ η K over views and kernels, each scaled to a mean diagonal of 1.

    In that fit an absent view has its mean kernel values. An SVM on each view's own kernels is
    fitted too, and those decide the rows that lack a view. All the classes share the weights η. It
    takes 3 passes up to 10,000 rows, and usually 7 to 15 beyond. Each holds a Hessian of (all
    landmarks)² numbers for each class. EasyMKL and SimpleMKL take the passes of more SVMs, and the
    other rules that learn η take one more.

    `n_landmarks` and `scale` take one value, or a list or dict by view. "auto" is chosen on
    held-out rows.

    Parameters
    ----------
    rule : str, default="centred_alignment"
        How the kernels are combined:

        - "centred_alignment": the η ≥ 0 whose centred kernel is closest to the labels' (Cortes et
          al. 2012)
        - "alignment": η in proportion to each kernel's own alignment with the labels
        - "mean", "product": fixed
        - "easymkl": η in proportion to each kernel's part in the distance between the classes
          (Aiolli and Donini 2015)
        - "simplemkl": the η that gives the SVM its lowest objective (Rakotomamonjy et al. 2008)
        - "bayesian": the posterior mean of η in a Bayesian regression on the combined kernel
        - "boosted": each kernel's part in a regression that adds one kernel column at a time
        - "semi_supervised": each kernel's part in a group-lasso logistic regression, in which
          unlabelled rows are to get the classes of similar labelled ones
        - "unsupervised": without labels, the η that rebuilds each row from its neighbours, and
          between views, how well each agrees with another
    kernels : str, list or dict, default="rbf"
        One kernel or a list, which every view gets, or a dict of those by view. A kernel is "rbf",
        "laplacian", "polynomial", "cosine" or "linear". In a list it can also be a dict with any of
        "kernel", "gamma", "degree" and "coef0", as scikit-learn defines them. With "precomputed" a
        view is one kernel, in memory: (rows, rows) to fit, and then (new rows, training rows).
    kernel : str, for all views or for each, optional
        In place of `kernels`: one kernel for each view, as the other kernel methods take it.
    C : float or "auto", default="auto"
        The cost of a row's slack.
    easymkl_lambda : float, default=0.1
        Between 0, where the classes' nearest points count, and 1, where their means do.
    n_landmarks : int, default=300
        The most landmarks that a kernel has. Time and memory grow with the square. They are sampled
        rows, which for an RBF kernel move to better places if there are many more rows.
    scale : {"auto", True, False, "range", "odd", "shared"}, default="auto"
        True standardises the columns, "range" divides them by their range, "shared" then weights
        them by how well the classes and the other views predict them, "odd" rescales only those in
        very different units, and False leaves them.
    class_weight : None, "sqrt", "balanced" or dict, default=None
        What each class's rows count for. "sqrt" lies half way to "balanced".
    tol, max_iter : float and int, default=1e-4 and 500
        Newton's method stops within this share of the minimum, or after so many steps. They bound
        a rule's own iterations too.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Seeds the sample, and so the landmarks.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels.
    weights_ : dict of arrays of shape (kernels,)
        η for each view's kernels. Together they sum to 1; under "product" each is 1.
    kernels_ : dict of lists
        For each of those, a dict with "kernel", "gamma", "scale" and "n_landmarks".
    C_ : float
        The cost in the SVM on all the views.
    objective_ : array of shape (classes,), or (1,) for two classes
        The minimum for each class against the rest.
    residual_, n_passes_ : float and int
        How far the worst objective may be above its minimum, as a share; and the passes made.

    Notes
    -----
    The rules are mvdist's own reading of their papers, from MKLpy's code and a third party's notes.
    They were not checked against the texts. The Bayesian, boosted, semi-supervised and unsupervised
    rules had only an outline to follow, so they may differ most.

    Examples
    --------
    >>> import numpy as np
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> model = MKL(n_landmarks=30).fit({"signal": signal, "noise": noise}, signal[:, 0] > 0)
    >>> model.weights_["signal"].round(1)
    array([1.])
    """

    fitted_type = MKLRule

    def __init__(
        self,
        rule: str = "centred_alignment",
        *,
        kernels: Any = "rbf",
        kernel: PerView[str] | None = None,
        C: float | str = "auto",
        easymkl_lambda: float = 0.1,
        n_landmarks: PerView[int] = 300,
        scale: PerView[bool | str] = "auto",
        class_weight: Any = None,
        tol: float = 1e-4,
        max_iter: int = 500,
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.rule = rule
        self.kernels = kernels
        self.kernel = kernel
        self.C = C
        self.easymkl_lambda = easymkl_lambda
        self.n_landmarks = n_landmarks
        self.scale = scale
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        between = number("above 0 and below 1", lambda value: 0 < value < 1)
        return _Settings(
            self._common_settings(passes),
            one_of(*RULES)("rule", self.rule),
            positive_or_auto("C", self.C),
            between("easymkl_lambda", self.easymkl_lambda),
            stopping_rule(self),
        )

    @property
    def _reads_unlabelled_rows(self) -> bool:
        return self.rule in _WITH_UNLABELLED_ROWS

    def _kernels_by_view(self, views: Collection[str]) -> dict[str, list[dict[str, Any]]]:
        given = self.kernels
        if self.kernel is not None:
            if given != "rbf":
                raise InputError("give kernel, for one kernel in each view, or kernels, not both")
            given = per_view("kernel", self.kernel, views, one_of(*KERNELS, PRECOMPUTED))
        by_view = given if isinstance(given, Mapping) else dict.fromkeys(views, given)
        return per_view("kernels", by_view, views, _kernel_list)

    def _precomputed_views(self, views: list[str]) -> list[str]:
        kernels = self._kernels_by_view(views)
        return [view for view in views if kernels[view][0].get("kernel") == PRECOMPUTED]

    def _requests(self, views: Mapping[str, ViewSpec]) -> Requests:
        # Alone first, so that a fault in those two is not blamed on `kernels`.
        common = kernel_requests(views, n_landmarks=self.n_landmarks, scale=self.scale)

        def checked(view: str, entry: dict[str, Any]) -> KernelRequest:
            count, scale = common[view].n_landmarks, common[view].scale
            entry = entry | {"n_landmarks": count, "scale": "auto" if scale is None else scale}
            return kernel_requests({view: views[view]}, **entry)[view]

        kernels = self._kernels_by_view(views)
        try:
            return {view: tuple(checked(view, entry) for entry in kernels[view]) for view in views}
        except InputError as error:
            raise InputError(f"in kernels, {error}") from None

    def _fit(self, passes: PassRunner, settings: _Settings) -> KernelRule:
        training, kernel_set = self._prepare(
            passes, settings.common, whiten=True, product=settings.rule == "product"
        )
        trainer = Trainer(training, kernel_set, *settings.stopping)
        joint, *alone = kernel_set.functions
        found, cost = _kernel_weights(trainer, settings)
        by_kernel = np.ones(len(kernel_set.kernels))
        by_kernel[list(joint.kernels)] = found.weights
        weights = {
            view: by_kernel[list(inputs.kernels)] for view, inputs in kernel_set.by_view.items()
        }
        problems = (
            [] if found.solutions else weighted_problems(trainer, joint, found.weights, hinge(cost))
        )
        for inputs in alone:
            shares = normalised(by_kernel[list(inputs.kernels)])
            loss = hinge(_cost(trainer, settings, inputs, shares))
            problems += weighted_problems(trainer, inputs, shares, loss)
        solutions = [*found.solutions, *(trainer.solve(problems) if problems else ())]
        details = {"C": cost, "weights": weights, "kernels": _described(kernel_set)}
        view_weights = {view: float(weights[view].sum()) for view in weights}
        return self._svm_rule(trainer, solutions, details, view_weights, found.residual)


def _kernel_weights(trainer: Trainer, settings: _Settings) -> tuple[KernelWeights, float]:
    """Return the kernels' weights under the rule, and the C of the SVM on their weighted sum."""
    joint = trainer.kernel_set.functions[0]
    found = KernelWeights(normalised(np.ones(len(joint.kernels))))
    match settings.rule if len(joint.kernels) > 1 else "mean":
        case "simplemkl":
            cost = _cost(trainer, settings, joint, found.weights)
            return simple_mkl(trainer, cost), cost
        case "easymkl":
            found = easy_mkl(trainer, settings.easymkl_lambda)
        case "alignment" | "centred_alignment":
            found = by_alignment(trainer, centred=settings.rule != "alignment")
        case "bayesian":
            found = bayesian_weights(trainer)
        case "boosted":
            found = boosted_weights(trainer)
        case "semi_supervised":
            found = semi_supervised_weights(trainer)
        case "unsupervised":
            found = unsupervised_weights(trainer)
    return found, _cost(trainer, settings, joint, found.weights)


def _cost(trainer: Trainer, settings: _Settings, inputs: Inputs, weights: Array) -> float:
    return settings.cost or COST_FACTOR / trainer.best_ridge(inputs, weights)


def _described(kernel_set: KernelSet) -> dict[str, list[dict[str, Any]]]:
    """Return `kernels_`: what the function of all the views uses of each view."""
    factors = [part for at in kernel_set.joint.kernels for part in kernel_set.kernels[at].factors]
    described: dict[str, list[dict[str, Any]]] = {view: [] for view in kernel_set.by_view}
    for factor, scale in zip(factors, kernel_set.scales, strict=True):
        kernel, width = factor.columns.kernel, factor.columns.width
        described[factor.view].append(
            {"kernel": kernel.name, "gamma": gamma_of(kernel), "scale": scale, "n_landmarks": width}
        )
    return described


def _kernel_list(name: str, value: Any) -> list[dict[str, Any]]:
    """Return one view's kernels, each as a dict of its parameters."""
    entries = value if isinstance(value, list | tuple) else [value]
    if not entries:
        raise InputError(f"{name} must have at least one kernel for each view")
    for entry in entries:
        if isinstance(entry, Mapping) and entry.keys() - _KERNEL_KEYS:
            raise InputError(f"a dict in {name} may have {', '.join(_KERNEL_KEYS)}, got {entry!r}")
    kernels = [
        dict(entry) if isinstance(entry, Mapping) else {"kernel": entry} for entry in entries
    ]
    if len(kernels) > 1 and any(kernel.get("kernel") == PRECOMPUTED for kernel in kernels):
        raise InputError(
            f"in {name}, a precomputed kernel must be its view's only one; give each as a view"
        )
    return kernels
