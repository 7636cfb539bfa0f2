"""Choosing which mean to take off the patches, by leave-one-out loss on a sample of rows.

A patch's own level is lighting in a face, but ink in a digit, so neither choice suits all images.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Codes, Matrix
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.methods.networks.architecture import Architecture
from mvdist.methods.networks.filters import ChooseFilters, learn_network
from mvdist.reductions.classes import class_codes
from mvdist.reductions.combined import OnLabelled
from mvdist.reductions.samples import Purpose, RowSample

_SAMPLE_ROWS = 200
_FILTER_ROWS = 64
# "image" fails badly under changing light, so it has to win clearly.
_CLEARLY_LOWER = 0.95
_PENALTY = 30
_CELLS_AT_ONCE = 2**21


def choose_mean_removal(
    passes: PassRunner,
    architecture: Architecture,
    choose_filters: ChooseFilters,
    classes: NDArray[Any],
    seed: int,
) -> str:
    """Return "patch" or "image", whichever gives the better small network. It takes one pass."""
    size = min(_SAMPLE_ROWS, architecture.blank_network().rows_in_budget, passes.n_rows)
    sampler = RowSample(passes.widths, size, seed, passes.corpus.row_bytes, Purpose.BATCHES)
    sample = passes.uncached().run(OnLabelled(sampler), "Sampling").rows
    first_rows, losses = sample.take(slice(_FILTER_ROWS)), {}
    for choice in ("patch", "image"):
        candidate = replace(architecture, mean_removal=choice)
        try:
            network = learn_network(
                candidate, choose_filters, lambda patches: patches.summarise(first_rows), seed
            )
        except InputError:
            # The sample is too plain for so many filters. If all the rows are, the fit says so.
            return "patch"
        features = sparse.vstack(list(network.in_slices(sample)), format="csr")
        decisions, targets = held_out_decisions(features, class_codes(classes, sample), _PENALTY)
        losses[choice] = (np.maximum(0, 1 - decisions * targets) ** 2).sum(axis=1).mean()
    return "image" if losses["image"] < _CLEARLY_LOWER * losses["patch"] else "patch"


def held_out_decisions(rows: Matrix, codes: Codes, penalty: float) -> tuple[Array, Array]:
    """Return each CSR row's decision values from all the other rows, and its targets of 1 and -1.

    Both are (rows, classes among `codes`). The classifier is `LinearSVMs` with the squared loss for
    its hinge, for which leaving one row out has a closed form.
    """
    gram = _gram(rows)
    inverse = np.linalg.inv(gram + np.diag(np.diag(gram)) / (2 * penalty))
    targets = np.where(codes[:, None] == np.unique(codes), 1.0, -1.0)
    return targets - inverse @ targets / np.diag(inverse)[:, None], targets


def _gram(rows: Matrix) -> Array:
    # Dense products are several times faster, once the columns that no rows share are gone.
    shared = rows[:, np.bincount(rows.indices, minlength=rows.shape[1]) > 1].T.tocsr()
    gram, step = np.zeros((rows.shape[0],) * 2), max(1, _CELLS_AT_ONCE // rows.shape[0])
    for start in range(0, shared.shape[0], step):
        columns = shared[start : start + step].toarray()
        gram += columns.T @ columns
    np.fill_diagonal(gram, rows.power(2).sum(axis=1))
    return gram
