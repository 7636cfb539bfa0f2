"""The steps of sparse CCA: what it needs, the choice of penalties, and the last fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.errors import InputError
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.covariance import Array
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.sparse.fold_covariances import MATRIX_COPIES, FoldCovariances, plan
from mvdist.methods.sparse.penalised import Training, decompose, leading_directions
from mvdist.methods.sparse.penalty_search import PenaltySearch
from mvdist.selection.folds import ENOUGH_HELD_OUT, NESTED_BELOW_ROWS

# Spare directions and cycles that bring the start close to the singular vectors, where PMA starts.
_START_EFFORT = (10, 6)


@dataclass(frozen=True)
class SparseRequest:
    """The checked parameters. None leaves a penalty or a scale to the held-out rows."""

    penalties: Mapping[str, float | None]
    scales: Mapping[str, bool | None]
    n_components: int
    stop: tuple[float, int]
    seed: int

    @property
    def validate(self) -> bool:
        return None in self.penalties.values()

    def problem_bytes(self, width: int) -> int:
        # Starts, weights and their copies for scoring; the working vectors of one component.
        return 8 * width * (4 * self.n_components + 6)

    def require_room(self, corpus: Corpus) -> None:
        route, moments = plan(corpus, self.validate)
        width = sum(moments.widths.values())
        n_starts = (30 if corpus.n_rows < NESTED_BELOW_ROWS else 10) * self.validate
        vectors = self.n_components * n_starts + 6 * (self.n_components + _START_EFFORT[0])
        batch = min(_batch_bytes(route), 16 * n_starts * self.problem_bytes(width))
        matrices = MATRIX_COPIES[self.validate] * moments.summary_bytes
        require_local_memory(matrices + 8 * width * vectors + batch)


def _batch_bytes(route: str) -> int:
    """A pass should serve many problems. A matrix is at hand, so a few will do."""
    return summary_budget() // (2 if route == "passes" else 16)


def choose(
    covariances: FoldCovariances, request: SparseRequest, count: int, route: str
) -> tuple[Sequence[float], tuple[bool, ...], Array]:
    """Each view's L1 bound and scale, and the held-out correlations."""
    held_out: dict[int, int] = {}
    for fold, part in enumerate(covariances.parts):
        varies = any(own.any() for own in part.squares)
        enough = sum(held_out.values()) >= ENOUGH_HELD_OUT and len(held_out) > 2
        if varies and covariances.n_rows - part.n_rows > 2 and not enough:
            held_out[fold] = part.n_rows
    if sum(held_out.values()) - len(held_out) < 2:
        raise InputError(
            "there are too few different rows or groups to hold some out; give a value for "
            "penalty, as in penalty=0.5, or try another random_state"
        )
    search = PenaltySearch(
        covariances,
        list(request.penalties.values()),
        list(request.scales.values()),
        count,
        held_out,
        covariances.everything,
        covariances.n_independent,
        max(1, _batch_bytes(route) // request.problem_bytes(sum(covariances.widths))),
        request.seed,
    )
    point, correlations = search.run()
    return search.bounds(point), point.scales, correlations


def solve(
    covariances: FoldCovariances,
    request: SparseRequest,
    count: int,
    bounds: Sequence[float],
    scales: tuple[bool, ...],
) -> tuple[list[Array], Array]:
    """Weights (components, width) and their objective, for as many as the views share."""
    training = [Training(covariances.everything, scales)]
    starts = leading_directions(covariances, training, count, _START_EFFORT, request.seed)
    shared = int(np.any([own[0].any(axis=1) for own in starts], axis=0).sum())
    if not shared:
        raise InputError("no column of one view covaries with a column of another")
    starts = [own[:, :shared] for own in starts]
    found = decompose(covariances, training, np.array([bounds]), starts, request.stop)
    if not found.converged:
        warn_unconverged("SparseCCA", request.stop[1])
    signs = leading_signs((found.weights[0][0] * covariances.deviations(training[0].rows, 0)).T)
    return [own[0] * signs[:, None] + 0.0 for own in found.weights], found.objective[0]
