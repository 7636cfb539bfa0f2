"""What the kernel classifiers share: their kernels' parameters, and the fitted rule."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory
from mvdist.errors import InputError, warn
from mvdist.fitting.kernel_maps import gamma_of, kernel_requests
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.svm.design import Design, Requests, choose_design
from mvdist.methods.svm.heads import Head, Heads
from mvdist.methods.svm.labelled import (
    SAMPLE_ROWS,
    ClassWeight,
    Labelled,
    label_text,
)
from mvdist.methods.svm.margin_sums import Output
from mvdist.methods.svm.newton import Solution
from mvdist.model.classifier import Classifier
from mvdist.model.decider import Rule
from mvdist.model.parameters import number, one_of, seed_of

positive = number("positive", lambda value: value > 0)
positive_or_auto = number("positive", lambda value: value > 0, auto=True)
not_negative = number("0 or more", lambda value: value >= 0)
scale_choice = one_of("auto", True, False, "range", "odd")


class Shared(NamedTuple):
    """The checked parameters that every kernel classifier has."""

    requests: Requests
    class_weight: ClassWeight
    seed: int


class KernelClassifier(Classifier):
    """Base of the classifiers that are linear in kernel values with landmarks.

    Attributes
    ----------
    heads_ : the fitted rule
    gamma_, scale_, n_landmarks_ : for each view that is used. `MKL` has `kernels_` instead.
    n_passes_ : how often the fit read the rows
    """

    class_weight: Any
    random_state: Any

    # Whether several kernels, or even one, make sense on a single view.
    _takes_one_view: ClassVar[bool] = True

    def _check_views(self, corpus: Corpus) -> None:
        if not (self._takes_one_view and len(corpus.views) == 1):
            super()._check_views(corpus)

    def _shared(self, corpus: Corpus, requests: Requests) -> Shared:
        counts = (own.n_landmarks for wanted in requests.values() for own in wanted)
        width = sum(min(count, corpus.n_rows) for count in counts)
        n_sampled = min(corpus.n_rows, 2 * max(SAMPLE_ROWS, 4 * width // len(requests)))
        require_local_memory(8 * width * (8 * width + 3 * n_sampled))
        return Shared(requests, _class_weight(self.class_weight), seed_of(self.random_state))

    def _prepare(
        self, corpus: Corpus, shared: Shared, whiten: bool, product: bool = False
    ) -> tuple[Labelled, Design]:
        most = max(own.n_landmarks for wanted in shared.requests.values() for own in wanted)
        counts = self._count_classes(corpus)
        labelled = Labelled(corpus, counts, shared.class_weight, most, shared.seed)
        self.n_rows_, self.n_rows_left_out_ = labelled.n_rows, corpus.n_rows - labelled.n_rows
        if self.n_rows_left_out_:
            warn(
                f"left out {self.n_rows_left_out_:,} of {corpus.n_rows:,} rows, which have no "
                "label or no view"
            )
        return labelled, choose_design(labelled, shared.requests, whiten, product)

    def _finish(
        self,
        labelled: Labelled,
        design: Design,
        heads: Mapping[Output, Head],
        probabilistic: bool = False,
    ) -> None:
        own = {view: heads[output] for view, output in design.own.items()}
        # A joint head would count a view against any class that never had it.
        joint = heads.get(design.joint) if labelled.counts.all() else None
        self.heads_ = Heads(design.banks, own, joint, labelled.shown, probabilistic)
        self.n_passes_ = labelled.n_passes
        self._describe_kernels(design)

    def _describe_kernels(self, design: Design) -> None:
        banks = {view: output.banks[0] for view, output in design.own.items()}
        kernels = {view: design.banks[at].factors[0].columns.kernel for view, at in banks.items()}
        self.gamma_ = {view: gamma_of(kernel) for view, kernel in kernels.items()}
        self.scale_ = {view: design.scales[at] for view, at in banks.items()}
        self.n_landmarks_ = {view: design.banks[at].width for view, at in banks.items()}

    def _record(
        self, main: Sequence[Solution], residuals: Sequence[float], tol: float, max_iter: int
    ) -> None:
        self.objective_ = np.array([own.objective for own in main])
        self.residual_ = max(residuals)
        if self.residual_ > tol:
            warn_unconverged(type(self).__name__, max_iter)

    def _rule(self) -> Rule:
        return self.heads_

    def _findings(self) -> dict[str, Any]:
        names = ("C", "coupling", "ridge", "n_passes", "residual")
        found = {name: getattr(self, f"{name}_", None) for name in names}
        return {name.removeprefix("n_"): own for name, own in found.items() if own is not None}


def outputs_of(design: Design) -> list[Output]:
    """The joint output and then, unless it is the only view's, each view's own."""
    own = list(design.own.values())
    return own if own[0].banks == design.joint.banks else [design.joint, *own]


def one_kernel_each(model: Any, corpus: Corpus) -> Requests:
    names = ("n_landmarks", "kernel", "gamma", "degree", "coef0", "scale")
    requests = kernel_requests(corpus.views, **{name: getattr(model, name) for name in names})
    return {view: (request,) for view, request in requests.items()}


def _class_weight(value: Any) -> ClassWeight:
    """A job file can spell a label only as text, so labels are matched as text."""
    if isinstance(value, Mapping):
        return {label_text(label): positive("class_weight", own) for label, own in value.items()}
    if value is None or (isinstance(value, str) and value in ("sqrt", "balanced")):
        return value
    raise InputError(
        f"class_weight must be None, 'sqrt', 'balanced' or a dict by class, got {value!r}"
    )
