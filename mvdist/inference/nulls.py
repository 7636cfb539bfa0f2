"""The ways in which every test exchanges rows. A finding must stand out under each.

Permutations keep the rows' distribution, however skewed, but need rows of equal spread. Sign flips
keep each row's spread, but need rows that are about symmetric. The larger of the two p-values is
valid if either assumption holds.

A series cannot be permuted. Flipping the signs of its frequencies keeps any autocorrelation, and
flipping blocks of consecutive rows keeps bursts and outliers. Each is done twice: rows of equal
length suit a series with noisy rows, and the rows as they are suit a random walk.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.inference.columns import centred, orthonormal, regressed_out, unit_length
from mvdist.inference.exchange import ExchangeRule
from mvdist.inference.layout import RowLayout
from mvdist.inference.residuals import Residuals
from mvdist.inference.series_filters import frequencies, innovations


class Null(NamedTuple):
    """The map to `residuals`, and the `rule` that exchanges those if the views are unrelated."""

    residuals: Residuals
    rule: ExchangeRule


def nulls(layout: RowLayout, views: Iterable[Array]) -> list[Null]:
    """Return the ways to exchange the rows of these views, each (rows, columns)."""
    # The widest view shows a row's spread best.
    reference = max(views, key=lambda view: view.shape[1])
    if layout.is_series:
        # Any two series that grow do so together, and no filter takes out a drift.
        trend = unit_length(centred(layout.groups[:, None]))
        known = orthonormal(np.hstack([layout.confounds, trend]))
        layout, reference = replace(layout, confounds=known), regressed_out(reference, known)
        ways = []
        for by_length in (False, True):
            spectrum = Residuals(layout, reference, True, frequencies, by_length)
            ways.append(Null(spectrum, ExchangeRule.sign_flips(np.arange(len(spectrum.kept)))))
            in_time = Residuals(layout, reference, True, innovations, by_length)
            blocks = layout.groups[in_time.kept] // layout.block_length
            ways.append(Null(in_time, ExchangeRule.sign_flips(blocks)))
        return ways
    permuted = Residuals(layout, reference, False)
    flipped = Residuals(layout, reference, True, by_length=bool(layout.places.any()))
    kept = permuted.kept
    return [
        Null(permuted, ExchangeRule(layout.groups[kept], layout.places[kept], layout.kinds)),
        Null(flipped, ExchangeRule.sign_flips(layout.groups[flipped.kept])),
    ]


def describe_nulls(layout: RowLayout) -> str:
    """Return a sentence on how `nulls` exchanges these rows."""
    units = "whole groups" if layout.places.any() else "rows"
    if layout.is_series:
        how = (
            "sign flips of the series' frequencies, and of blocks of "
            f"{layout.block_length:,} consecutive {units}, less any linear trend"
        )
    else:
        within = (
            "" if layout.strata is None else f" within {len(np.unique(layout.strata)):,} strata"
        )
        how = f"permutations of {units}{within}, and sign flips of them"
    return f"Each p-value is the largest of those under {how}."
