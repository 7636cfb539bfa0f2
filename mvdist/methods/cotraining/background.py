"""Thresholds that tell background from foreground in two views, by conditional entropy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.cotraining.cluster_entropy import ClusterEntropies, background_by_clusters
from mvdist.methods.cotraining.two_groups import Split, two_groups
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
class Threshold:
    """The test for background in one view of a pair.

    A row is background from the entropy `threshold` on, and never if that is None. The
    entropy comes from `clusters` if there are any, and else from the `references`.

    If only the other view ever fails, this view's rows all leave it equally uncertain. Then
    `partners` marks the references whose other view is background, and `threshold` applies to the
    share of those near a row.
    """

    references: References
    threshold: float | None = None
    partners: Array | None = None
    clusters: ClusterEntropies | None = None


@storable("view_pair")
@dataclass(frozen=True)
class PairThresholds:
    """The tests for background in two views, which its methods number 0 and 1.

    `separation` is the share of variance that two groups explain, in the less clear view.
    """

    sides: tuple[Threshold, Threshold]
    separation: float = 0.0

    @property
    def has_background(self) -> bool:
        return self.sides[0].threshold is not None

    def entropies(self, side: int, rows: Array) -> Array:
        """Return the entropy of the other view, given each of these rows of one view."""
        if clusters := self.sides[side].clusters:
            return clusters(rows)
        given, other = self.sides[side].references, self.sides[1 - side].references
        return conditional_entropies(rows, given, other)

    def excess(self, side: int, rows: Array) -> Array:
        """Return how far each row of one view lies past its threshold: 0 or more is background."""
        test = self.sides[side]
        if test.threshold is None:
            return np.full(len(rows), -1.0)
        if test.partners is None:
            return self.entropies(side, rows) - test.threshold
        return test.references.average(rows, test.partners) - test.threshold


class _Candidate(NamedTuple):
    """One way to set a pair's thresholds, with the splits that it rests on."""

    pair: PairThresholds
    splits: Sequence[Split]


def find_background(
    rows: Sequence[Array],
    n_references: int,
    widths: Sequence[int],
    threshold: float | str,
    corrected: bool,
    cluster_seed: int | None,
) -> PairThresholds:
    """Return thresholds for two views of the same rows, of which the first are the references.

    Of the `widths`, the number of leading columns that parts the rows best is used. With the
    threshold "auto", rows that do not clearly form two groups get no threshold. With a
    `cluster_seed`, entropies from clusters compete with those from kernels.
    """
    candidates: list[_Candidate] = []
    for width in sorted({min(asked, max(view.shape[1] for view in rows)) for asked in widths}):
        points = [view[:n_references, :width].copy() for view in rows]
        joint_width = sum(view.shape[1] for view in points)
        first, second = (Threshold(References.of(view, joint_width, corrected)) for view in points)
        candidates += _candidates(PairThresholds((first, second)), rows, threshold)
    pair, splits = max(candidates, key=lambda found: round(found.pair.separation, 9))
    is_clear = pair.separation >= _TWO_GROUPS and _flags_are_clear(splits)
    if cluster_seed is not None and (found := background_by_clusters(rows, cluster_seed)):
        sides = [
            Threshold(side.references, split.cut, clusters=clusters)
            for side, (clusters, split) in zip(pair.sides, found, strict=True)
        ]
        by_clusters = _candidate(sides, [split for _, split in found]).pair
        if not is_clear or by_clusters.separation > pair.separation:
            return by_clusters
    if threshold != "auto" or is_clear:
        return pair
    first, second = (Threshold(side.references) for side in pair.sides)
    return replace(pair, sides=(first, second))


def _candidates(
    pair: PairThresholds, rows: Sequence[Array], threshold: float | str
) -> Iterator[_Candidate]:
    """Yield thresholds on both views' entropies, and then those for one view that never fails."""
    entropies = [pair.entropies(side, view) for side, view in enumerate(rows)]
    n_references = len(pair.sides[0].references.points)
    # Foreground classes tell very different amounts, and background next to nothing, so the groups
    # are compact in the logarithm of what a row tells.
    ceiling = np.log(n_references) + _FAINT
    splits = [two_groups(-np.log(ceiling - values)) for values in entropies]
    splitting = threshold in ("auto", "split")
    if splitting:
        # Entropies that are all alike stay below the ceiling, whatever their rounding.
        cuts = [ceiling - np.exp(-split.cut) * (split.explained > 0) for split in splits]
    else:
        cuts = [values.mean() if threshold == "mean" else threshold for values in entropies]
    sides = [
        Threshold(side.references, float(cut)) for side, cut in zip(pair.sides, cuts, strict=True)
    ]
    yield _candidate(sides, splits)
    for failing, steady in ((0, 1), (1, 0)) if splitting else ():
        partners = splits[failing].upper[:n_references].astype(np.float64)
        shares = sides[steady].references.average(rows[steady], partners)
        split = two_groups(shares)
        if (
            split.explained
            and splits[failing].explained
            and _fails_alone(splits[failing], split, entropies[failing], entropies[steady])
        ):
            side = Threshold(sides[steady].references, split.cut, partners)
            both = [sides[failing], side] if steady else [side, sides[failing]]
            yield _candidate(both, [splits[failing], split])


def _fails_alone(
    failing: Split, steady: Split, failing_entropies: Array, steady_entropies: Array
) -> bool:
    """Return whether the steady view's background is nearly always met by background.

    So is the foreground of a view whose partner nearly always fails, but its entropy is low.
    """
    failing_gap = failing_entropies[failing.upper].mean() - failing_entropies[~failing.upper].mean()
    steady_gap = steady_entropies[steady.upper].mean() - steady_entropies[~steady.upper].mean()
    return bool(
        failing.upper[steady.upper].mean() >= _NEVER_FAILS and steady_gap > -failing_gap / 2
    )


def _candidate(sides: Sequence[Threshold], splits: Sequence[Split]) -> _Candidate:
    separation = min(split.explained for split in splits)
    return _Candidate(PairThresholds((sides[0], sides[1]), separation), splits)


def _flags_are_clear(splits: Sequence[Split]) -> bool:
    """Return whether most flagged rows lie far from both thresholds.

    Rows that agree are flagged only when they straddle a threshold, and so lie near it.
    """
    first, second = splits
    flagged = first.upper != second.upper
    clear = np.minimum(np.abs(first.places), np.abs(second.places)) > 0.5
    return bool(flagged.any() and clear[flagged].mean() >= _CLEAR)
