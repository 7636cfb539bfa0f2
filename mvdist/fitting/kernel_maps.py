"""Nyström maps for a corpus, with the input scaling and width chosen on a sample of rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.hashing import digest_rows
from mvdist.data.rows import as_matrix
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.engine.remembering import keep
from mvdist.errors import InputError
from mvdist.features.kernels import WITH_GAMMA, Kernel
from mvdist.features.landmarks import kmeans_landmarks, uniform_landmarks
from mvdist.features.maps import Rescale, ScaleColumns, dense
from mvdist.features.nystroem import InputScale, Nystroem, input_scaling
from mvdist.fitting.shared_columns import MOST_COLUMNS, shared_weights
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import Array
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.samples import RowSample
from mvdist.selection.search import best, climb
from mvdist.selection.validation import NESTED_BELOW_ROWS

_SCALES: tuple[InputScale, ...] = (False, "odd", "range", True)
_ROWS_PER_LANDMARK = 10
_TRIAL_ROWS = 5000
_TRIAL_BYTES = 2**28
# Up to this width, dense rows are about as small as their kernel values.
_DENSE_WIDTH = 1000
_FEWEST_TRIAL_LANDMARKS = 100
_DISTANCE_ROWS = 500
# Gamma is the natural one times a power of two.
_FIRST_OCTAVES = (0, -2, 2, 4, 6)
_LOWEST_OCTAVE = -8
_HIGHEST_OCTAVE = 16
_CLEAR_GAIN = 1e-3

_Quality = Callable[[Block, dict[str, Nystroem]], float]
_Chosen = tuple[dict[str, Nystroem], dict[str, InputScale]]


@dataclass(frozen=True)
class KernelRequest:
    """What the user fixed for one view; None leaves it to the sample."""

    kernel: Kernel
    gamma: float | None
    scale: InputScale | None
    n_landmarks: int

    @property
    def finds_gamma(self) -> bool:
        return self.gamma is None and self.kernel.name in WITH_GAMMA

    @property
    def is_open(self) -> bool:
        return self.scale is None or self.finds_gamma


def stays_sparse(spec: ViewSpec) -> bool:
    return spec.sparse and spec.width > _DENSE_WIDTH


class _Scaled(NamedTuple):
    scaling: Rescale | ScaleColumns
    gamma: float
    highest_octave: int


class _Trial(NamedTuple):
    scale: InputScale
    octave: int


class KernelMaps:
    """Draws the sample in one pass, when it is first needed; after that it reads no row.

    A caller that has a `sample` of its own, in a seeded order, saves that pass.
    """

    def __init__(
        self,
        corpus: Corpus,
        requests: Mapping[str, KernelRequest],
        kmeans: bool,
        seed: int,
        sample: Block | None = None,
    ) -> None:
        specs = [corpus.views[view] for view in requests]
        narrow = sum(spec.width for spec in specs) <= MOST_COLUMNS
        self._can_share = len(specs) > 1 and narrow and not any(map(stays_sparse, specs))
        if any(own.scale == "shared" for own in requests.values()) and not self._can_share:
            raise InputError(
                f"scale='shared' takes up to {MOST_COLUMNS:,} columns in all, and up to "
                f"{_DENSE_WIDTH:,} in a sparse view; use scale='auto'"
            )
        self.corpus = corpus
        self.requests = requests
        self.kmeans = kmeans
        self.seed = seed
        self._most = max(request.n_landmarks for request in requests.values())
        self._scalings: dict[tuple[str, InputScale], _Scaled] = {}
        if sample is not None:
            self.sample = sample

    @cached_property
    def sample(self) -> Block:
        per_landmark = _ROWS_PER_LANDMARK if self.kmeans else len(self.requests)
        specs = self.corpus.views
        widths = {view: spec.width for view, spec in specs.items()}
        thin = {view for view, spec in specs.items() if stays_sparse(spec)}
        row_bytes = self.corpus.row_bytes + 8 * sum(widths[view] for view in widths.keys() - thin)
        for_trials = np.clip(_TRIAL_BYTES // row_bytes, _DISTANCE_ROWS, _TRIAL_ROWS)
        size = min(max(int(for_trials), self._most * per_landmark), self.corpus.n_rows)
        sampling = RowSample(widths, size, self.seed, row_bytes)
        require_local_memory(4 * sampling.summary_bytes)
        sample = reduce(self.corpus, list(widths), sampling, "Sampling").rows
        require_complete_rows(len(sample), self.corpus)
        values = {
            v: as_matrix(own) if v in thin else dense(own) for v, own in sample.values.items()
        }
        return replace(sample, values=values)

    @cached_property
    def _shared_weights(self) -> dict[str, Array]:
        return shared_weights(self.sample.take(slice(_TRIAL_ROWS)), self.seed)

    def _may_share(self, rows: Block) -> bool:
        is_open = any(request.scale is None for request in self.requests.values())
        return (
            is_open
            and self._can_share
            # On few rows, weights that have seen them would flatter the held-out correlations.
            and len(np.unique(rows.fold_keys())) >= NESTED_BELOW_ROWS
            and any(own.min() < 1 for own in self._shared_weights.values())
        )

    @property
    def _trial_landmarks(self) -> int:
        trial_rows = min(len(self.sample), _TRIAL_ROWS)
        return max(trial_rows // _ROWS_PER_LANDMARK, _FEWEST_TRIAL_LANDMARKS)

    def choose(self, quality: _Quality) -> _Chosen:
        """The maps whose smaller versions have the highest `quality`, and each view's scale.

        A retrain keeps those of the version before it.
        """
        settings = (dict(self.requests), self.kmeans, self.seed)
        return keep(self.corpus, settings, lambda: self.draw(quality))

    def draw(self, quality: _Quality) -> tuple[_Chosen, Block]:
        """A fresh choice, and the rows that it holds copies of."""
        chosen = self._search(quality)
        return chosen, self._rows_in(chosen[0])

    def _rows_in(self, maps: Mapping[str, Nystroem]) -> Block:
        """The rows that the landmarks give away. Any row can be a k-means centre's only one."""
        used = np.full(len(self.sample), self.kmeans)
        for view, own in maps.items():
            scaled = digest_rows(own.scaling(self.sample.values[view]))
            used |= np.isin(scaled, digest_rows(own.columns.landmarks))
        return self.sample.take(used)

    def _search(self, quality: _Quality) -> _Chosen:
        rows = self.sample.take(slice(_TRIAL_ROWS))

        @cache
        def score(settings: tuple[_Trial, ...]) -> float:
            with threads_for(min(self._trial_landmarks, self._most)):
                return quality(
                    rows, self._maps(settings, rows, self._trial_landmarks, kmeans=False)
                )

        def trial_score(trial: _Trial) -> float:
            return score(self._settings(trial))

        def best_width(scale: InputScale) -> _Trial:
            start = best([_Trial(scale, octave) for octave in _FIRST_OCTAVES], trial_score)
            return climb(start, _neighbours, trial_score, _CLEAR_GAIN)

        trial = _Trial(True, 0)
        if any(request.is_open for request in self.requests.values()):
            trial = best_width(best([_Trial(scale, 0) for scale in _SCALES], trial_score).scale)
        # Each at its own best width: the weights can hide a curve that only a narrow kernel sees.
        if self._may_share(rows):
            trial = best([trial, best_width("shared")], trial_score)
        settings = self._settings(trial)
        scales = {view: own.scale for view, own in zip(self.requests, settings, strict=True)}
        return self._maps(settings, self.sample, self._most, self.kmeans), scales

    def _settings(self, trial: _Trial) -> tuple[_Trial, ...]:
        """The trial as each view takes it, so that trials that differ in nothing run once."""
        settings = []
        for view, request in self.requests.items():
            scale = trial.scale if request.scale is None else request.scale
            if request.scale is None and scale == "odd":
                scale = "odd" if (self._scaled(view, scale).scaling.factors != 1).any() else False
            highest = self._scaled(view, scale).highest_octave
            octave = max(_LOWEST_OCTAVE, min(trial.octave, highest)) if request.finds_gamma else 0
            settings.append(_Trial(scale, octave))
        return tuple(settings)

    def _scaled(self, view: str, scale: InputScale) -> _Scaled:
        if (view, scale) not in self._scalings:
            request, values = self.requests[view], self.sample.values[view]
            scaling = input_scaling(values, scale, request.kernel.name)
            if scale == "shared":
                scaling = replace(scaling, factors=scaling.factors * self._shared_weights[view])
            gamma, highest = request.gamma or 1.0, 0
            if request.finds_gamma:
                rows = uniform_landmarks(scaling(values[:_TRIAL_ROWS]), _DISTANCE_ROWS)
                n_landmarks = min(request.n_landmarks, self._trial_landmarks)
                gamma = request.kernel.natural_gamma(rows)
                octaves = np.log2(request.kernel.largest_gamma(rows, n_landmarks)) - np.log2(gamma)
                highest = int(np.clip(octaves, 0, _HIGHEST_OCTAVE))
            self._scalings[view, scale] = _Scaled(scaling, gamma, highest)
        return self._scalings[view, scale]

    def _maps(
        self, settings: tuple[_Trial, ...], rows: Block, limit: int, kmeans: bool
    ) -> dict[str, Nystroem]:
        maps = {}
        pick = kmeans_landmarks if kmeans else uniform_landmarks
        for index, (view, request) in enumerate(self.requests.items()):
            scaling, gamma, _ = self._scaled(view, settings[index].scale)
            kernel = replace(request.kernel, gamma=gamma * 2.0 ** settings[index].octave)
            # Each view starts elsewhere in the sample. A row that is a landmark in two views stands
            # out in both, and that alone passes for a correlation.
            own = rows.values[view][np.roll(range(len(rows)), -index * len(rows) // len(settings))]
            landmarks = pick(scaling(own), min(request.n_landmarks, limit))
            maps[view] = Nystroem.fit(scaling, kernel, landmarks)
        return maps


def _neighbours(trial: _Trial) -> list[_Trial]:
    return [_Trial(trial.scale, trial.octave + step) for step in (-1, 1)]
