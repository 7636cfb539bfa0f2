"""The banks of a fit: scaling, kernel width and landmarks, chosen on the labelled sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from mvdist.data.block import Block, Matrix, concatenate
from mvdist.errors import InputError
from mvdist.features.kernels import KernelColumns
from mvdist.features.nystroem import InputScale, Nystroem
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.fitting.kernel_search import search_kernels
from mvdist.linalg.covariance import Array
from mvdist.methods.svm.banks import Bank, Factor, ViewKernel, whitening
from mvdist.methods.svm.labelled import Labelled
from mvdist.methods.svm.margin_sums import Output
from mvdist.records import storable
from mvdist.selection.search import climb

_TRIAL_ROWS = 3000
_CLEAR_GAIN = 1e-3
_PRODUCT_OCTAVES = range(-8, 5)
_RARE_COUNT = 3
_RARE_SHARE = 0.01

Requests = Mapping[str, tuple[KernelRequest, ...]]


@storable("kernel_banks")
@dataclass(frozen=True)
class Design:
    """`own` has each view's output, and `joint` is that of all the views.

    `bases` has each bank's whitening, or nothing if the columns are used as they are.
    """

    banks: tuple[Bank, ...]
    bases: dict[int, Array]
    own: dict[str, Output]
    joint: Output
    scales: tuple[InputScale, ...]

    @property
    def widths(self) -> list[int]:
        """How many features each bank gives."""
        return [
            self.bases[index].shape[1] if self.bases else bank.width
            for index, bank in enumerate(self.banks)
        ]


def choose_design(
    labelled: Labelled, requests: Requests, whiten: bool, product: bool = False
) -> Design:
    """A retrain keeps the design of the version before it, unless the classes have changed."""
    used = {view: requests[view] for view in labelled.views}
    settings = (used, labelled.usable, labelled.seed, whiten, product)
    return labelled.corpus.remember(
        "kernel_banks",
        settings,
        lambda passes: _with(labelled, passes, partial(_draw, labelled, used, whiten, product)),
    )


def _draw(
    labelled: Labelled, requests: Requests, whiten: bool, product: bool
) -> tuple[Design, Block]:
    made: list[tuple[Bank, Array]] = []
    scales, held, own = [], [], {}
    for view, wanted in requests.items():
        own[view] = Output(tuple(range(len(made), len(made) + len(wanted))), view)
        for request in wanted:
            kernel, scale, rows = _view_kernel(labelled, view, request, whiten)
            made.append(Bank.of([(view, kernel)]))
            scales.append(scale)
            held.append(rows)
    joint = Output(tuple(range(len(made))))
    if product and len(made) > 1:
        factors = [bank.factors[0] for bank, _ in made]
        in_order = [request for wanted in requests.values() for request in wanted]
        kernels, rows = _product_kernels(labelled, factors, in_order)
        joint = Output((len(made),))
        made.append(Bank.of(kernels))
        held.append(rows)
    bases = {index: whitening(gram) for index, (_, gram) in enumerate(made) if whiten}
    banks = tuple(bank for bank, _ in made)
    return Design(banks, bases, own, joint, tuple(scales)), concatenate(held)


def _view_kernel(
    labelled: Labelled, view: str, request: KernelRequest, whiten: bool
) -> tuple[ViewKernel, InputScale, Block]:
    def quality(rows: Block, maps: dict[str, Nystroem]) -> float:
        return _quality(labelled, [(view, (maps[view].scaling, maps[view].columns))], whiten, rows)

    sample = labelled.having([view])
    if len(np.unique(sample.digest(view))) < 2:
        raise InputError(f"view {view!r} is constant, so it cannot tell classes apart")
    sample = sample.take(slice(max(_TRIAL_ROWS, 10 * request.n_landmarks)))
    if request.scale is None and _has_rare_columns(sample.values[view]):
        request = replace(request, scale="odd")
    (maps, scales), held = search_kernels(sample, {view: request}, quality)
    return (maps[view].scaling, maps[view].columns), scales[view], held


def _has_rare_columns(values: Matrix) -> bool:
    """As words are. Scaled by their own spread, they make new rows unlike the sampled ones.

    Held-out rows of the same sample cannot show that.
    """
    counts = np.asarray((values != 0).sum(axis=0))
    rare = counts <= min(_RARE_COUNT, values.shape[0] / 10)
    return bool(counts[rare].sum() > _RARE_SHARE * counts.sum())


def _product_kernels(
    labelled: Labelled, factors: Sequence[Factor], requests: Sequence[KernelRequest]
) -> tuple[list[tuple[str, ViewKernel]], Block]:
    """Widths that suit each view alone are too narrow when multiplied, so they are found anew."""
    rows = labelled.having(labelled.views)
    first_seen = np.sort(np.unique(rows.content_keys(labelled.views), return_index=True)[1])
    if len(np.unique(labelled.usable.codes(rows))) < 2 or len(first_seen) < 2:
        raise InputError(
            "rule='product' needs rows that have every view, from two or more classes, and too "
            "few do; use another rule"
        )
    chosen = rows.take(first_seen[: max(request.n_landmarks for request in requests)])

    def kernels(octave: int) -> list[tuple[str, ViewKernel]]:
        made = []
        for factor, request in zip(factors, requests, strict=True):
            kernel, landmarks = factor.columns.kernel, factor.scaling(chosen.values[factor.view])
            if request.finds_gamma:
                gamma = kernel.natural_gamma(landmarks) * 2.0**octave / len(factors)
                kernel = replace(kernel, gamma=gamma)
            made.append((factor.view, (factor.scaling, KernelColumns(kernel, landmarks))))
        return made

    @cache
    def quality(octave: int) -> float:
        return _quality(labelled, kernels(octave), True, rows.take(slice(_TRIAL_ROWS)))

    def neighbours(octave: int) -> list[int]:
        return [own for own in (octave - 1, octave + 1) if own in _PRODUCT_OCTAVES]

    is_open = any(request.finds_gamma for request in requests)
    return kernels(climb(0, neighbours, quality, _CLEAR_GAIN) if is_open else 0), chosen


def _quality(
    labelled: Labelled, kernels: Sequence[tuple[str, ViewKernel]], whiten: bool, rows: Block
) -> float:
    bank, gram = Bank.of(kernels)
    features = bank(rows) @ whitening(gram) if whiten else bank(rows)
    return -labelled.held_out(features, rows, kernels[0][0] if len(kernels) == 1 else None).loss


def _with(labelled, passes, choose):  # TRANSITION
    before, labelled.corpus = labelled.corpus, passes
    try:
        return choose()
    finally:
        labelled.corpus = before
