"""Nyström maps for a corpus, with the input scaling and width chosen on a sample of rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.features.kernels import WITH_GAMMA, Kernel
from mvdist.features.landmarks import kmeans_landmarks, uniform_landmarks
from mvdist.features.maps import dense
from mvdist.features.nystroem import InputScale, Nystroem, input_scaling
from mvdist.methods.complete_rows import require_complete_rows
from mvdist.reductions.samples import RowSample
from mvdist.solvers.tuning import best, climb

_SCALES: tuple[InputScale, ...] = (False, "range", True)
_ROWS_PER_LANDMARK = 10
_TRIAL_LANDMARKS = (100, 1000)
_DISTANCE_ROWS = 500
# Gamma is the natural one times a power of two.
_FIRST_OCTAVES = (0, -2, 2, 4, 6)
_MAX_OCTAVES = 12
_CLEAR_GAIN = 1e-3


@dataclass(frozen=True)
class KernelRequest:
    """What the user fixed for one view; None leaves it to the sample."""

    kernel: Kernel
    gamma: float | None
    scale: InputScale | None
    n_landmarks: int

    @property
    def is_open(self) -> bool:
        return self.scale is None or (self.gamma is None and self.kernel.name in WITH_GAMMA)


class _Trial(NamedTuple):
    scale: InputScale
    octave: int


class KernelMaps:
    """Draws the sample in one pass; after that it reads no row."""

    def __init__(
        self, corpus: Corpus, requests: Mapping[str, KernelRequest], kmeans: bool, seed: int
    ) -> None:
        self.requests = requests
        self.kmeans = kmeans
        self._most = max(request.n_landmarks for request in requests.values())
        self._trial_rows = _ROWS_PER_LANDMARK * int(np.clip(self._most, 500, _TRIAL_LANDMARKS[1]))
        size = max(self._trial_rows, self._most * (_ROWS_PER_LANDMARK if kmeans else 2))
        widths = {view: spec.width for view, spec in corpus.views.items()}
        sampling = RowSample(widths, min(size, corpus.n_rows), seed)
        require_local_memory(4 * sampling.summary_bytes)
        sample = reduce(corpus, list(widths), sampling, "Sampling").rows
        require_complete_rows(len(sample), corpus)
        self.sample = replace(sample, values={view: dense(sample.values[view]) for view in widths})

    def choose(
        self, quality: Callable[[Block, dict[str, Nystroem]], float]
    ) -> tuple[dict[str, Nystroem], dict[str, InputScale]]:
        """The maps whose smaller versions have the highest `quality`, and each view's scale."""
        rows = self.sample.take(slice(self._trial_rows))
        n_landmarks = max(len(rows) // _ROWS_PER_LANDMARK, _TRIAL_LANDMARKS[0])

        @cache
        def score(settings: tuple[_Trial, ...]) -> float:
            return quality(rows, self._maps(settings, rows, n_landmarks, kmeans=False))

        def trial_score(trial: _Trial) -> float:
            return score(self._settings(trial))

        trial = _Trial(True, 0)
        if any(request.is_open for request in self.requests.values()):
            trial = best([_Trial(scale, 0) for scale in _SCALES], trial_score)
            trial = best([_Trial(trial.scale, octave) for octave in _FIRST_OCTAVES], trial_score)
            trial = climb(trial, _neighbours, trial_score, _CLEAR_GAIN)
        settings = self._settings(trial)
        scales = {view: own.scale for view, own in zip(self.requests, settings, strict=True)}
        return self._maps(settings, self.sample, self._most, self.kmeans), scales

    def _settings(self, trial: _Trial) -> tuple[_Trial, ...]:
        """The trial as each view takes it, so that trials that differ in nothing run once."""
        return tuple(
            _Trial(
                trial.scale if request.scale is None else request.scale,
                trial.octave if request.gamma is None and request.kernel.name in WITH_GAMMA else 0,
            )
            for request in self.requests.values()
        )

    def _maps(
        self, settings: tuple[_Trial, ...], rows: Block, limit: int, kmeans: bool
    ) -> dict[str, Nystroem]:
        maps = {}
        pick = kmeans_landmarks if kmeans else uniform_landmarks
        for (view, request), setting in zip(self.requests.items(), settings, strict=True):
            scaling = input_scaling(self.sample.values[view], setting.scale, request.kernel.name)
            scaled = scaling(rows.values[view])
            gamma = request.gamma
            if gamma is None:
                natural = request.kernel.natural_gamma(uniform_landmarks(scaled, _DISTANCE_ROWS))
                gamma = natural * 2.0**setting.octave
            landmarks = pick(scaled, min(request.n_landmarks, limit))
            maps[view] = Nystroem.fit(scaling, replace(request.kernel, gamma=gamma), landmarks)
        return maps


def _neighbours(trial: _Trial) -> list[_Trial]:
    octaves = (trial.octave - 1, trial.octave + 1)
    return [_Trial(trial.scale, octave) for octave in octaves if abs(octave) <= _MAX_OCTAVES]
