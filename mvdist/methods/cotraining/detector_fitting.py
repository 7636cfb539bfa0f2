"""Fitting a detector of disagreement, by itself or as another method's filter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from mvdist.arrays import Matrix
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, suggestion
from mvdist.features.maps import FeatureMap
from mvdist.features.principal_columns import checked_deviations, principal_columns
from mvdist.methods.cotraining.background import find_background
from mvdist.methods.cotraining.detector import FEWEST_ROWS, Detector
from mvdist.model.parameters import count_or_auto, number, positive_integer, true_or_false
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.samples import RowSample

_MOST_REFERENCES = 5_000
_THRESHOLD_ROWS = 3_000
_WIDTHS = (2, 4, 8, 16)
_DEFAULTS = {"n_components": "auto", "threshold": "auto", "n_references": 500, "corrected": True}


@dataclass(frozen=True)
class DetectorSettings:
    """The checked parameters of `ViewDisagreement`. Without `widths`, no view is reduced."""

    widths: tuple[int, ...] | None
    threshold: float | str
    n_references: int
    corrected: bool

    @property
    def tries_clusters(self) -> bool:
        """Whether entropies may come from clusters, which need few columns and their own cut."""
        return bool(self.widths and self.corrected and self.threshold in ("auto", "split"))

    @classmethod
    def of(
        cls, n_components: Any, threshold: Any, n_references: Any, corrected: Any
    ) -> "DetectorSettings":
        """Check the parameters of `ViewDisagreement`."""
        widths = None
        if n_components is not None:
            width = count_or_auto("n_components", n_components)
            widths = (width,) if width else _WIDTHS
        if not (isinstance(threshold, str) and threshold in ("auto", "split", "mean")):
            check = number("'auto', 'split', 'mean' or an entropy above 0", lambda value: value > 0)
            threshold = check("threshold", threshold)
        if not FEWEST_ROWS <= positive_integer("n_references", n_references) <= _MOST_REFERENCES:
            raise InputError(
                f"n_references must be from {FEWEST_ROWS} to {_MOST_REFERENCES:,}, got "
                f"{n_references:,}; a row costs its square"
            )
        corrected = true_or_false("corrected", corrected)
        return cls(widths, threshold, int(n_references), corrected)

    @classmethod
    def of_filter(cls, filtered: Any) -> "DetectorSettings | None":
        """Check another method's parameter `filtered`. False gives None."""
        if isinstance(filtered, bool | np.bool_):
            return cls.of(**_DEFAULTS) if filtered else None
        if not isinstance(filtered, Mapping):
            raise InputError(
                "filtered must be True, False or a dict of ViewDisagreement's parameters, got "
                f"{filtered!r}"
            )
        for name in filtered.keys() - _DEFAULTS.keys():
            raise InputError(
                f"filtered has no setting {name!r}; {suggestion(str(name), _DEFAULTS)}"
            )
        return cls.of(**_DEFAULTS | dict(filtered))


def fit_detector(
    passes: PassRunner, samples: Mapping[str, Matrix], settings: DetectorSettings, seed: int
) -> Detector:
    """Fit a detector, given `samples` of each view's rows.

    It takes one pass, for a sample of the rows that have each pair of views.
    """
    maps: dict[str, FeatureMap | None] = dict.fromkeys(passes.views)
    for view, sample in samples.items():
        if settings.widths:
            maps[view] = principal_columns(view, sample, max(settings.widths), seed, even=False)
        else:
            checked_deviations(view, sample.astype(np.float64))
    widths = {view: (maps[view] or spec).width for view, spec in passes.views.items()}
    size = min(max(_THRESHOLD_ROWS, settings.n_references), passes.n_rows)
    samplers = {
        views: OnViews(RowSample({view: widths[view] for view in views}, size, seed), views)
        for views in combinations(maps, 2)
    }
    require_local_memory(3 * 8 * settings.n_references**2)
    sampling = After(Together(samplers), partial(_reduced, Detector(maps, ()), widths))
    find = partial(
        find_background,
        n_references=settings.n_references,
        widths=settings.widths or [max(widths.values())],
        threshold=settings.threshold,
        corrected=settings.corrected,
        cluster_seed=seed if settings.tries_clusters else None,
    )
    pairs = [
        find([found.rows.values[v] for v in views]) if len(found.rows) >= FEWEST_ROWS else None
        for views, found in passes.uncached().run(sampling, "Sampling references").items()
    ]
    return Detector(maps, tuple(pairs))


def _reduced(detector: Detector, widths: Mapping[str, int], block: Block) -> Block:
    values = {view: np.zeros((len(block), width)) for view, width in widths.items()}
    for view, reduced in values.items():
        reduced[block.present[view]] = detector.reduced(block, view, block.present[view])
    return replace(block, values=values, labels=None, groups=None, digests={})
