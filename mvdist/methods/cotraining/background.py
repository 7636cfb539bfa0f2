"""Which rows of two views are background, from their conditional entropies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.view_entropy import References, conditional_entropies
from mvdist.records import storable

# Otsu's split explains 64% of the variance of one normal group, and 75% of a uniform one.
_TWO_GROUPS = 0.78
# The share of the flagged rows that must lie nearer to the groups' means than to the threshold.
_CLEAR = 0.55
# The share of background among the partners of a view's background, if that view never fails.
_NEVER_FAILS = 0.85
# In nats. Below this, what a row tells of the other view is sampling noise.
_FAINT = 0.02


@storable("pair_side")
@dataclass(frozen=True)
class Side:
    """One view of a pair. A row is background from the entropy `threshold` on; None is never.

    If only the other view ever fails, this view's rows all leave it equally uncertain. Then
    `partners` marks the references whose other view is background, and `threshold` applies to the
    share of those near a row.
    """

    references: References
    threshold: float | None = None
    partners: Array | None = None


@storable("view_pair")
@dataclass(frozen=True)
class Pair:
    """`separation` is the share of variance that two groups explain, in the less clear view."""

    sides: tuple[Side, Side]
    separation: float = 0.0

    @property
    def has_background(self) -> bool:
        return self.sides[0].threshold is not None

    def entropies(self, side: int, rows: Array) -> Array:
        given, other = self.sides[side].references, self.sides[1 - side].references
        return conditional_entropies(rows, given, other)

    def excess(self, side: int, rows: Array) -> Array:
        """How far each row lies past the threshold: 0 or more is background."""
        own = self.sides[side]
        if own.threshold is None:
            return np.full(len(rows), -1.0)
        if own.partners is None:
            return self.entropies(side, rows) - own.threshold
        return own.references.average(rows, own.partners) - own.threshold


class Split(NamedTuple):
    """Otsu's two groups. `places` puts the values on a line with the groups' means at -1 and 1."""

    cut: float
    explained: float
    upper: NDArray[np.bool_]
    places: Array


class _Reading(NamedTuple):
    pair: Pair
    splits: Sequence[Split]


def two_groups(values: Array) -> Split:
    rising, n_values = np.sort(values), len(values)
    if rising[-1] - rising[0] < 1e-9:
        return Split(float(rising[-1]), 0.0, np.zeros(n_values, bool), np.zeros(n_values))
    sizes = np.arange(1, n_values)
    between = np.cumsum(rising - rising.mean())[:-1] ** 2 / (sizes * (n_values - sizes))
    size = int(between.argmax()) + 1
    low, high = rising[:size].mean(), rising[size:].mean()
    cut, places = float(low + high) / 2, (2 * values - low - high) / (high - low)
    return Split(cut, float(between.max() / rising.var()), values >= cut, places)


def find_background(
    rows: Sequence[Array],
    n_references: int,
    widths: Sequence[int],
    threshold: float | str,
    corrected: bool,
) -> Pair:
    """Thresholds for two views of the same rows, of which the first are the references.

    Of the `widths`, the number of leading columns that parts the rows best is used. With the
    threshold "auto", rows that do not clearly form two groups get no threshold.
    """
    readings: list[_Reading] = []
    for width in sorted({min(own, max(view.shape[1] for view in rows)) for own in widths}):
        points = [view[:n_references, :width].copy() for view in rows]
        joint_width = sum(own.shape[1] for own in points)
        first, second = (Side(References.of(own, joint_width, corrected)) for own in points)
        readings += _readings(Pair((first, second)), rows, threshold)
    pair, splits = max(readings, key=lambda own: round(own.pair.separation, 9))
    if threshold != "auto" or (pair.separation >= _TWO_GROUPS and _flags_are_clear(splits)):
        return pair
    first, second = (Side(side.references) for side in pair.sides)
    return replace(pair, sides=(first, second))


def _readings(pair: Pair, rows: Sequence[Array], threshold: float | str) -> Iterator[_Reading]:
    entropies = [pair.entropies(side, own) for side, own in enumerate(rows)]
    n_references = len(pair.sides[0].references.points)
    # Foreground classes tell very different amounts, and background next to nothing, so the groups
    # are compact in the logarithm of what a row tells.
    ceiling = np.log(n_references) + _FAINT
    splits = [two_groups(-np.log(ceiling - own)) for own in entropies]
    splitting = threshold in ("auto", "split")
    if splitting:
        # Entropies that are all alike stay below the ceiling, whatever their rounding.
        cuts = [ceiling - np.exp(-own.cut) * (own.explained > 0) for own in splits]
    else:
        cuts = [own.mean() if threshold == "mean" else threshold for own in entropies]
    sides = [Side(side.references, float(cut)) for side, cut in zip(pair.sides, cuts, strict=True)]
    yield _reading(sides, splits)
    for failing, steady in ((0, 1), (1, 0)) if splitting else ():
        partners = splits[failing].upper[:n_references].astype(np.float64)
        shares = sides[steady].references.average(rows[steady], partners)
        split = two_groups(shares)
        if (
            split.explained
            and splits[failing].explained
            and _fails_alone(splits[failing], split, *(entropies[own] for own in (failing, steady)))
        ):
            side = Side(sides[steady].references, split.cut, partners)
            both = [sides[failing], side] if steady else [side, sides[failing]]
            yield _reading(both, [splits[failing], split])


def _fails_alone(failing: Split, steady: Split, own: Array, other: Array) -> bool:
    """Whether the steady view's background is nearly always met by background.

    So is the foreground of a view whose partner nearly always fails, but its entropy is low.
    """
    own_gap = own[failing.upper].mean() - own[~failing.upper].mean()
    other_gap = other[steady.upper].mean() - other[~steady.upper].mean()
    return bool(failing.upper[steady.upper].mean() >= _NEVER_FAILS and other_gap > -own_gap / 2)


def _reading(sides: Sequence[Side], splits: Sequence[Split]) -> _Reading:
    separation = min(own.explained for own in splits)
    return _Reading(Pair((sides[0], sides[1]), separation), splits)


def _flags_are_clear(splits: Sequence[Split]) -> bool:
    """Rows that agree are flagged only when they straddle a threshold, and so lie near it."""
    first, second = splits
    flagged = first.upper != second.upper
    clear = np.minimum(np.abs(first.places), np.abs(second.places)) > 0.5
    return bool(flagged.any() and clear[flagged].mean() >= _CLEAR)
