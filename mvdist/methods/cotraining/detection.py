"""Fitting a detector of disagreement, by itself or as another method's filter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, suggestion
from mvdist.methods.cotraining.background import find_background
from mvdist.methods.cotraining.disagreement import Detector
from mvdist.methods.cotraining.leading import leading_columns, spreads
from mvdist.methods.cotraining.survey import Survey
from mvdist.model.parameters import count_or_auto, number, one_of, positive_integer
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.samples import RowSample

FEWEST_ROWS = 30
_MOST_REFERENCES = 5_000
_THRESHOLD_ROWS = 3_000
_WIDTHS = (2, 4, 8, 16)
_DEFAULTS = {"n_components": "auto", "threshold": "auto", "n_references": 500, "corrected": True}


@dataclass(frozen=True)
class Detection:
    """The checked parameters of `ViewDisagreement`. Without `widths`, no view is reduced."""

    widths: tuple[int, ...] | None
    threshold: float | str
    n_references: int
    corrected: bool

    @classmethod
    def of(
        cls, n_components: Any, threshold: Any, n_references: Any, corrected: Any
    ) -> "Detection":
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
        corrected = one_of(True, False)("corrected", corrected)
        return cls(widths, threshold, int(n_references), corrected)

    @classmethod
    def of_filter(cls, filtered: Any) -> "Detection | None":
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

    def fit(self, corpus: Corpus, survey: Survey, seed: int) -> Detector:
        """One pass, for a sample of the rows that have each pair of views."""
        maps: dict[str, Any] = dict.fromkeys(corpus.views)
        for view, sample in survey.samples.items():
            if self.widths:
                maps[view] = leading_columns(view, sample, max(self.widths), seed, even=False)
            else:
                spreads(view, sample.astype(np.float64))
        widths = {view: (own or corpus.views[view]).width for view, own in maps.items()}
        size = min(max(_THRESHOLD_ROWS, self.n_references), corpus.n_rows)
        samplers = {
            views: OnViews(RowSample({view: widths[view] for view in views}, size, seed), views)
            for views in combinations(maps, 2)
        }
        require_local_memory(3 * 8 * self.n_references**2)
        sampling = After(Together(samplers), partial(_reduced, Detector(maps, ()), widths))
        tried = self.widths or [max(widths.values())]
        pairs, settings = [], (self.n_references, tried, self.threshold, self.corrected)
        for views, own in reduce(corpus, list(maps), sampling, "Sampling references").items():
            rows = [own.rows.values[view] for view in views]
            pairs.append(find_background(rows, *settings) if len(own.rows) >= FEWEST_ROWS else None)
        return Detector(maps, tuple(pairs))


def findings(detector: Detector) -> dict[str, str]:
    """A line on each pair of views."""
    lines = {}
    for views, pair in detector.by_views.items():
        if pair is None:
            line = f"not judged: under {FEWEST_ROWS} rows have both"
        elif pair.has_background:
            cuts = [
                f"{view} from {side.threshold:.3f} "
                + ("nats" if side.partners is None else "of its partners")
                for view, side in zip(views, pair.sides, strict=True)
            ]
            line = f"{', '.join(cuts)} (separation {pair.separation:.2f})"
        else:
            line = f"none is clear, so no row is flagged (separation {pair.separation:.2f})"
        lines[" and ".join(views)] = line
    return lines


def _reduced(detector: Detector, widths: Mapping[str, int], block: Block) -> Block:
    values = {view: np.zeros((len(block), width)) for view, width in widths.items()}
    for view, own in values.items():
        own[block.present[view]] = detector.reduced(block, view, block.present[view])
    return replace(block, values=values, labels=None, groups=None, digests={})
