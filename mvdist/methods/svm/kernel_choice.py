"""Choose a classifier's kernels: their scaling, gamma and landmarks, judged on the sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mvdist.arrays import Array, Matrix
from mvdist.data.block import Block, concatenate
from mvdist.errors import InputError
from mvdist.features.kernels import KernelColumns
from mvdist.features.nystroem import InputScale, KernelMap, Nystroem
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.fitting.kernel_search import CLEAR_GAIN, ROWS_PER_LANDMARK, search_kernels
from mvdist.fitting.shared_columns import can_share, shared_weights
from mvdist.methods.svm.kernels import Inputs, KernelSet, LandmarkKernel, ViewKernel
from mvdist.methods.svm.learnt_landmarks import with_learnt_landmarks
from mvdist.methods.svm.training_set import TrainingSet
from mvdist.reductions.folds import N_FOLDS
from mvdist.selection.search import climb

_TRIAL_ROWS = 3000
_PRODUCT_OCTAVES = range(-8, 5)
_RARE_COUNT = 3
_RARE_SHARE = 0.01

# The kernels that the user asked of each view.
Requests = Mapping[str, tuple[KernelRequest, ...]]


def choose_kernels(
    training: TrainingSet, requests: Requests, whiten: bool, product: bool = False
) -> KernelSet:
    """Return the kernels of the usable views. A retrain keeps them until the classes change.

    With `whiten` their features are Nyström features, and else their values with the landmarks.
    With `product` the function of all the views reads the product of their kernels.
    """
    used = {view: requests[view] for view in training.views}
    settings = (used, training.usable, training.seed, whiten, product)
    return training.passes.remember(
        "kernel_banks", settings, lambda _: _choose(training, used, whiten, product)
    )


def _choose(
    training: TrainingSet, requests: Requests, whiten: bool, product: bool
) -> tuple[KernelSet, Block]:
    in_order = [(view, request) for view in requests for request in requests[view]]
    weights = _column_weights(training, {view: requests[view][0] for view in requests})
    chosen = [_view_kernel(training, view, request, whiten, weights) for view, request in in_order]
    kernels, scales, landmark_rows = map(list, zip(*chosen, strict=True))
    by_view = {
        view: Inputs(tuple(at for at, entry in enumerate(in_order) if entry[0] == view), view)
        for view in requests
    }
    joint = Inputs(tuple(range(len(kernels))))
    fits_gamma = [request.finds_gamma for _, request in in_order]
    if product and len(kernels) > 1:
        joint, factors = Inputs((len(kernels),)), [kernel.factors[0] for kernel in kernels]
        kernel, rows = _product(training, factors, [request for _, request in in_order])
        kernels.append(kernel)
        landmark_rows.append(rows)
        fits_gamma.append(all(fits_gamma))
    drawn = zip(kernels, landmark_rows, fits_gamma, strict=True)
    learnt = [_learnt_if_better(training, *arguments, whiten) for arguments in drawn]
    if any(learnt):
        kernels = [better or kernel for better, kernel in zip(learnt, kernels, strict=True)]
        # A landmark can have moved to any one of these rows.
        landmark_rows.append(training.further_sample)
    whitenings = {index: kernel.whitening() for index, kernel in enumerate(kernels) if whiten}
    kernel_set = KernelSet(tuple(kernels), whitenings, by_view, joint, tuple(scales))
    return kernel_set, concatenate(landmark_rows)


def _learnt_if_better(
    training: TrainingSet,
    kernel: LandmarkKernel,
    landmark_rows: Block,
    fits_gamma: bool,
    whiten: bool,
) -> LandmarkKernel | None:
    """Return the kernel with learnt landmarks, if those do better on the sample."""
    views = [factor.view for factor in kernel.factors]
    view = views[0] if len(set(views)) == 1 else None
    size = max(_TRIAL_ROWS, ROWS_PER_LANDMARK * kernel.width)
    rows = _from_few_groups(training, training.sampled_with(views), view, size)
    learnt = with_learnt_landmarks(training, kernel, landmark_rows, fits_gamma, rows)
    if learnt is None:
        return None
    before, after = (_quality(training, one, whiten, rows, view) for one in (kernel, learnt))
    return learnt if after > before + CLEAR_GAIN else None


def _from_few_groups(training: TrainingSet, rows: Block, view: str | None, size: int) -> Block:
    """Return up to `size` of the rows, from as few groups as will do, but one for each fold."""
    groups = training.groups_of(rows, view)
    last = max(np.sort(groups)[:size][-1], N_FOLDS - 1)
    return rows.take(np.flatnonzero(groups <= last)[:size])


def _column_weights(
    training: TrainingSet, requests: Mapping[str, KernelRequest]
) -> dict[str, Array] | None:
    """Return the weights of `scale="shared"`, for which the classes count as one more view."""
    if not can_share([training.passes.views[view] for view in requests], requests):
        return None
    rows = training.sampled_with(training.views).take(slice(_TRIAL_ROWS))
    indicators = np.eye(len(training.classes))[training.usable.codes(rows)]
    indicators -= indicators.sum(axis=0) / max(len(rows), 1)
    return shared_weights(rows, requests, training.seed, [indicators])


def _view_kernel(
    training: TrainingSet,
    view: str,
    request: KernelRequest,
    whiten: bool,
    column_weights: Mapping[str, Array] | None,
) -> tuple[LandmarkKernel, InputScale, Block]:
    def kernel_of(maps: Mapping[str, KernelMap | Nystroem]) -> LandmarkKernel:
        return LandmarkKernel((ViewKernel.of(view, maps[view].scaling, maps[view].columns),))

    def quality(rows: Block, maps: dict[str, Nystroem]) -> float:
        return _quality(training, kernel_of(maps), whiten, rows, view)

    sample = training.sampled_with([view])
    if len(np.unique(sample.digest(view))) < 2:
        raise InputError(f"view {view!r} is constant, so it cannot tell classes apart")
    sample = sample.take(slice(max(_TRIAL_ROWS, ROWS_PER_LANDMARK * request.n_landmarks)))
    if request.scale is None and _has_rare_columns(sample.values[view]):
        request = replace(request, scale="odd")
    (maps, scales), revealed = search_kernels(
        sample, {view: request}, quality, shared_weights=column_weights
    )
    return kernel_of(maps), scales[view], sample.take(revealed)


def _has_rare_columns(values: Matrix) -> bool:
    """Whether much of the data is in columns that few rows set, as in word counts.

    Standardised, such columns make new rows unlike the sampled ones, which held-out rows of the
    same sample cannot show.
    """
    counts = np.asarray((values != 0).sum(axis=0))
    rare = counts <= min(_RARE_COUNT, values.shape[0] / 10)
    return bool(counts[rare].sum() > _RARE_SHARE * counts.sum())


def _product(
    training: TrainingSet, factors: Sequence[ViewKernel], requests: Sequence[KernelRequest]
) -> tuple[LandmarkKernel, Block]:
    """Return the product of the kernels, and the complete rows that are its landmarks.

    Gammas that suit each view alone are too narrow when multiplied, so they are searched again.
    """
    rows = training.sampled_with(training.views)
    distinct = np.sort(np.unique(rows.content_keys(training.views), return_index=True)[1])
    if len(np.unique(training.usable.codes(rows))) < 2 or len(distinct) < 2:
        raise InputError(
            "rule='product' needs rows that have every view, from two or more classes, and too "
            "few do; use another rule"
        )
    landmark_rows = rows.take(distinct[: max(request.n_landmarks for request in requests)])

    def at_octave(factor: ViewKernel, request: KernelRequest, octave: int) -> ViewKernel:
        kernel, landmarks = factor.columns.kernel, factor.scaling(landmark_rows.values[factor.view])
        if request.finds_gamma:
            gamma = kernel.natural_gamma(landmarks) * 2.0**octave / len(factors)
            kernel = replace(kernel, gamma=gamma)
        return ViewKernel.of(factor.view, factor.scaling, KernelColumns(kernel, landmarks))

    def product(octave: int) -> LandmarkKernel:
        pairs = zip(factors, requests, strict=True)
        return LandmarkKernel(tuple(at_octave(*pair, octave) for pair in pairs))

    @cache
    def quality(octave: int) -> float:
        return _quality(training, product(octave), True, rows.take(slice(_TRIAL_ROWS)), None)

    def neighbours(octave: int) -> list[int]:
        return [near for near in (octave - 1, octave + 1) if near in _PRODUCT_OCTAVES]

    is_open = any(request.finds_gamma for request in requests)
    return product(climb(0, neighbours, quality, CLEAR_GAIN) if is_open else 0), landmark_rows


def _quality(
    training: TrainingSet, kernel: LandmarkKernel, whiten: bool, rows: Block, view: str | None
) -> float:
    features = kernel(rows) @ kernel.whitening() if whiten else kernel(rows)
    return -training.best_ridge(features, rows, view).loss
