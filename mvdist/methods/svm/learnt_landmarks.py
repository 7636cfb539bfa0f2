"""Learn a kernel's landmarks and gamma from labelled rows that are not in the sample.

The sampled rows have then had no part in the learning, so they can still choose the penalties and
calibrate the probabilities. The groups and repeats of those that judge the result are left out too.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Codes, Matrix
from mvdist.data.block import Block
from mvdist.data.hashing import digest_rows
from mvdist.features.kernels import KernelColumns
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK
from mvdist.linalg.blas import blas_threads
from mvdist.linalg.moments import spans_of
from mvdist.methods.svm.kernels import LandmarkKernel, ViewKernel
from mvdist.methods.svm.landmark_descent import descend
from mvdist.methods.svm.training_set import TrainingSet

_BATCH_ROWS = 256
# The descent uses each row so many times on average, unless that takes too many steps.
_EPOCHS, _MOST_STEPS = 12, 4000


def with_learnt_landmarks(
    training: TrainingSet,
    kernel: LandmarkKernel,
    landmark_rows: Block,
    fits_gamma: bool,
    trial_rows: Block,
) -> LandmarkKernel | None:
    """Return the kernel with its landmarks moved, or None if none of them can be.

    It must be an RBF kernel of dense rows, or a product of those. A class's landmarks move only if
    there are enough further rows of that class, so a rare class keeps the ones that it has.

    Parameters
    ----------
    landmark_rows : Block
        The sampled rows that are the kernel's landmarks, in any order.
    fits_gamma : bool
        Whether gamma may change too. Those of a product change by one factor.
    trial_rows : Block
        The sampled rows that will judge the result. Their groups and repeats are not learnt from.
    """
    columns = [factor.columns for factor in kernel.factors]
    if any(part.kernel.name != "rbf" or sparse.issparse(part.landmarks) for part in columns):
        return None
    if training.n_rows - len(training.sample) < ROWS_PER_LANDMARK * kernel.width:
        return None
    further = training.further_sample
    usable = training.further_unrelated_to(trial_rows, [factor.view for factor in kernel.factors])
    codes, n_classes = training.usable.codes(further), len(training.classes)
    landmark_codes = _landmark_codes(training, kernel, landmark_rows)
    needed = ROWS_PER_LANDMARK * np.bincount(landmark_codes, minlength=n_classes)
    movable = (np.bincount(codes[usable], minlength=n_classes) >= needed)[landmark_codes]
    if not movable.any():
        return None
    n_steps = min(ceil(_EPOCHS * len(usable) / _BATCH_ROWS), _MOST_STEPS)

    def batches() -> Iterator[tuple[Array, Array]]:
        rng = np.random.default_rng(training.seed)
        for chosen in rng.choice(usable, (n_steps, _BATCH_ROWS)):
            scaled = [f.scaling(further.values[f.view][chosen]) for f in kernel.factors]
            targets = np.where(codes[chosen, None] == training.positives, 1.0, -1.0)
            yield _in_kernel_widths(kernel, scaled), targets

    start = _in_kernel_widths(kernel, [part.landmarks for part in columns])
    # The products are too small for threads, whose number could also change the rounding.
    with blas_threads(1):
        moved, gamma_factor = descend(
            start, batches(), n_steps, len(training.positives), movable, fits_gamma
        )
    return _with_landmarks(kernel, moved, gamma_factor)


def _landmark_codes(training: TrainingSet, kernel: LandmarkKernel, rows: Block) -> Codes:
    """Return the class of each landmark, given the rows that they were made from."""
    scaled = np.hstack([factor.scaling(rows.values[factor.view]) for factor in kernel.factors])
    code_of = dict(zip(digest_rows(scaled), training.usable.codes(rows), strict=True))
    landmarks = np.hstack([factor.columns.landmarks for factor in kernel.factors])
    return np.array([code_of[digest] for digest in digest_rows(landmarks)])


def _in_kernel_widths(kernel: LandmarkKernel, scaled: list[Matrix]) -> Array:
    """Put each factor's scaled rows side by side, so that the kernel is one RBF with gamma 1."""
    pairs = zip(kernel.factors, scaled, strict=True)
    return np.hstack([rows * factor.columns.kernel.gamma**0.5 for factor, rows in pairs])


def _with_landmarks(kernel: LandmarkKernel, moved: Array, gamma_factor: float) -> LandmarkKernel:
    """Return the kernel with other landmarks, which are given in kernel widths."""
    spans = spans_of(factor.columns.landmarks.shape[1] for factor in kernel.factors)
    factors = []
    for factor, span in zip(kernel.factors, spans, strict=True):
        rbf = factor.columns.kernel
        landmarks = moved[:, span] / rbf.gamma**0.5
        columns = KernelColumns(replace(rbf, gamma=rbf.gamma * gamma_factor), landmarks)
        factors.append(ViewKernel.of(factor.view, factor.scaling, columns))
    return LandmarkKernel(tuple(factors))
