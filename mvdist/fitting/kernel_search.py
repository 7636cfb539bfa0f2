"""Choose the scaling and gamma of kernels by trying small Nyström maps on a sample of rows."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, Mask, Matrix
from mvdist.data.block import Block
from mvdist.data.hashing import digest_rows
from mvdist.features.nystroem import InputScale, KernelMap, Nystroem
from mvdist.fitting.kernel_maps import KernelBuilder, KernelRequest
from mvdist.linalg.blas import threads_for
from mvdist.selection.search import best, climb

TRIAL_ROWS = 5000
# How many held-out rows judge a trial.
TRIAL_HELD_OUT = 900
ROWS_PER_LANDMARK = 10
# A step to the next gamma must raise the quality by this much.
CLEAR_GAIN = 1e-3
_FEWEST_TRIAL_LANDMARKS, _MOST_TRIAL_LANDMARKS = 100, 1000
_TRIED_SCALES: tuple[InputScale, ...] = (False, "odd", "range", True)
_FIRST_OCTAVES = (0, -2, 2, 4, 6)
_LOWEST_OCTAVE, _HIGHEST_OCTAVE = -8, 16

KernelChoice = tuple[dict[str, KernelMap], dict[str, InputScale]]


class _Trial(NamedTuple):
    """A scaling of the columns, and gamma as 2**octave over the median distance."""

    scale: InputScale
    octave: int


def search_kernels(
    sample: Block,
    requests: Mapping[str, KernelRequest],
    quality: Callable[[Block, dict[str, Nystroem]], float],
    kmeans: bool = False,
    shared_weights: Mapping[str, Array] | None = None,
) -> tuple[KernelChoice, Mask]:
    """Find the maps whose smaller versions have the highest quality. It makes no pass.

    All the views that leave their scale or gamma open take the same scale and octave.

    Parameters
    ----------
    sample : Block
        Rows in a seeded random order. Each view in `requests` must be in two or more of them.
    requests : dict of KernelRequest
        What the user asked of each view.
    quality : callable
        Scores some sampled rows under a trial map for each view. Higher is better.
    kmeans : bool
        Whether the final landmarks are k-means centres.
    shared_weights : dict of arrays of shape (columns,), optional
        The column weights of `scale="shared"`. If they are given, that scale is tried too.

    Returns
    -------
    choice : (dict of KernelMap, dict of scales)
        Each view's map and scale.
    revealed : boolean array of shape (rows,)
        The sampled rows whose values the landmarks reveal.
    """
    trial_rows = sample.take(slice(TRIAL_ROWS))
    most = max(request.n_landmarks for request in requests.values())
    n_trial_landmarks = _trial_landmarks(trial_rows)

    @cache
    def builder(view: str, scale: InputScale) -> KernelBuilder:
        weights = shared_weights[view] if shared_weights and scale == "shared" else None
        return KernelBuilder(requests[view], _rows_with(view, sample), scale, weights)

    @cache
    def highest_octave(view: str, scale: InputScale) -> int:
        n_landmarks = min(requests[view].n_landmarks, n_trial_landmarks)
        factor = builder(view, scale).largest_gamma_factor(n_landmarks)
        return int(np.clip(np.log2(factor), 0, _HIGHEST_OCTAVE))

    def as_taken_by(view: str, trial: _Trial) -> _Trial:
        """Trials that would give a view the same map become equal, and so are scored once."""
        request = requests[view]
        scale = trial.scale if request.scale is None else request.scale
        if request.scale is None and scale == "odd":
            scale = "odd" if (builder(view, scale).scaling.factors != 1).any() else False
        if not request.finds_gamma:
            return _Trial(scale, 0)
        return _Trial(scale, max(_LOWEST_OCTAVE, min(trial.octave, highest_octave(view, scale))))

    def by_view(trial: _Trial) -> tuple[_Trial, ...]:
        return tuple(as_taken_by(view, trial) for view in requests)

    def build(
        trials: tuple[_Trial, ...], rows: Block, limit: int, kmeans: bool = False
    ) -> dict[str, KernelMap]:
        maps = {}
        for index, (view, trial) in enumerate(zip(requests, trials, strict=True)):
            # Each view starts elsewhere in the sample. A row that is a landmark in two views stands
            # out in both, and that alone passes for a correlation.
            values = _rows_with(view, rows)
            order = np.roll(range(values.shape[0]), -index * values.shape[0] // len(requests))
            maps[view] = builder(view, trial.scale).build(
                2.0**trial.octave,
                rows=values[order],
                n_landmarks=min(requests[view].n_landmarks, limit),
                kmeans=kmeans,
            )
        return maps

    @cache
    def quality_of(trials: tuple[_Trial, ...]) -> float:
        with threads_for(min(n_trial_landmarks, most)):
            return quality(trial_rows, whitened(build(trials, trial_rows, n_trial_landmarks)))

    winner = _best_trial(lambda trial: quality_of(by_view(trial)), requests, bool(shared_weights))
    maps = build(by_view(winner), sample, most, kmeans)
    scales = {view: as_taken_by(view, winner).scale for view in requests}
    # Any row can be the only one of a k-means centre.
    return (maps, scales), _are_landmarks(sample, maps) | kmeans


def whitened(maps: Mapping[str, KernelMap]) -> dict[str, Nystroem]:
    """Return each view's Nyström map."""
    return {view: kernel_map.nystroem() for view, kernel_map in maps.items()}


def trial_maps(rows: Block, maps: Mapping[str, KernelMap]) -> dict[str, Nystroem]:
    """Return the Nyström maps of the first landmarks, as many as suit a fit to these rows."""
    count = _trial_landmarks(rows)
    return {
        view: Nystroem.fit(one.scaling, one.columns.kernel, one.columns.landmarks[:count])
        for view, one in maps.items()
    }


def _trial_landmarks(rows: Block) -> int:
    return min(max(len(rows) // ROWS_PER_LANDMARK, _FEWEST_TRIAL_LANDMARKS), _MOST_TRIAL_LANDMARKS)


def _best_trial(
    score: Callable[[_Trial], float], requests: Mapping[str, KernelRequest], try_shared: bool
) -> _Trial:
    def neighbours(trial: _Trial) -> list[_Trial]:
        return [_Trial(trial.scale, trial.octave + step) for step in (-1, 1)]

    def at_best_gamma(scale: InputScale) -> _Trial:
        start = best([_Trial(scale, octave) for octave in _FIRST_OCTAVES], score)
        return climb(start, neighbours, score, CLEAR_GAIN)

    if not any(request.is_open for request in requests.values()):
        return _Trial(True, 0)
    winner = at_best_gamma(best([_Trial(scale, 0) for scale in _TRIED_SCALES], score).scale)
    # Each at its best gamma: the weights can hide a curve that only a narrow kernel sees.
    return best([winner, at_best_gamma("shared")], score) if try_shared else winner


def _rows_with(view: str, rows: Block) -> Matrix:
    present = rows.present[view]
    return rows.values[view] if present.all() else rows.values[view][present]


def _are_landmarks(sample: Block, maps: Mapping[str, KernelMap]) -> Mask:
    is_landmark = np.zeros(len(sample), bool)
    for view, kernel_map in maps.items():
        digests = digest_rows(kernel_map.scaling(sample.values[view]))
        is_landmark |= np.isin(digests, digest_rows(kernel_map.columns.landmarks))
    return is_landmark
