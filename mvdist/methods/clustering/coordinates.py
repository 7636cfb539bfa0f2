"""The coordinates in which a view's rows have neighbours: a few principal components."""

from collections.abc import Mapping

import numpy as np

from mvdist.arrays import Array, Matrix, reciprocal
from mvdist.data.block import Block
from mvdist.features.graphs import Neighbours
from mvdist.features.maps import Chain, FeatureMap, ScaleColumns
from mvdist.features.principal_columns import (
    UnitRows,
    checked_deviations,
    holds_terms,
    principal_columns,
    without_wild_rows,
)
from mvdist.model.scores import Scorer

_TRIAL_ROWS = 2000
_TRIAL_NEIGHBOURS = 10


def choose_coordinates(
    sample: Block, scales: Mapping[str, bool | None], width: int, seed: int
) -> tuple[dict[str, FeatureMap], dict[str, bool]]:
    """Return each view's map to up to `width` coordinates, and whether it standardises columns.

    The coordinates' variances add up to about 1, so that views count alike. Where `scales` has
    None, the columns keep their units if a row's neighbours then predict its other views better.
    """
    options: dict[str, dict[bool, FeatureMap]] = {}
    for view, scale in scales.items():
        rows = sample.values[view][sample.present[view]].astype(np.float64)
        # Standardising would give a rare word as much weight as a topic.
        tried = [scale] if scale is not None else [False] if holds_terms(rows) else [True, False]
        options[view] = {
            option: _to_coordinates(view, rows, option, width, seed) for option in tried
        }
    trial = sample.take(slice(_TRIAL_ROWS))
    coordinates = {
        (view, scale): np.nan_to_num(Scorer({view: to_coordinates}).scores(view, trial))
        for view in options
        for scale, to_coordinates in options[view].items()
    }
    chosen = {view: next(iter(options[view])) for view in options}
    for view, present in trial.present.items():
        if len(options[view]) > 1 and present.sum() > _TRIAL_NEIGHBOURS:
            others = np.hstack([coordinates[key][present] for key in coordinates if key[0] != view])
            scaled, unscaled = (
                _explained(coordinates[view, scale][present], others) for scale in (True, False)
            )
            units_help = unscaled > max(scaled, 0)
            chosen[view] = not units_help
    return {view: options[view][scale] for view, scale in chosen.items()}, chosen


def _to_coordinates(view: str, rows: Matrix, scale: bool, width: int, seed: int) -> FeatureMap:
    steps: list[FeatureMap] = []
    if scale:
        steps.append(ScaleColumns(reciprocal(checked_deviations(view, without_wild_rows(rows)))))
        rows = steps[0](rows)
    steps.append(principal_columns(view, rows, width, seed, even=True))
    if holds_terms(rows):
        # A text of rare words lies near the origin, and would be every other text's neighbour.
        steps.append(UnitRows(steps[-1].width))
    return Chain(tuple(steps))


def _explained(points: Array, targets: Array) -> float:
    """Return how much of the centred targets' squares the means of each row's neighbours remove."""
    neighbours = Neighbours.find(points, _TRIAL_NEIGHBOURS)
    shape = neighbours.indices.shape
    errors = targets - neighbours.graph(np.full(shape, 1 / shape[1])) @ targets
    return float(np.sum(targets**2) - np.sum(errors**2))
