"""Choose the map of one source view into the target, or refuse if none can be trusted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.compute.partner_ranks import partner_ranks
from mvdist.errors import InputError, warn
from mvdist.linalg.moments import Moments, total
from mvdist.methods.semi_paired.alignment import agreement
from mvdist.methods.semi_paired.alignment.held_out import HeldOutRanks, folds_to_hold_out
from mvdist.methods.semi_paired.alignment.link_sample import LinkSample
from mvdist.methods.semi_paired.alignment.maps import AffineMap, Alignment, PrincipalAxes
from mvdist.methods.semi_paired.alignment.self_learning import (
    FEWEST_UNPAIRED,
    WHITENING,
    SelfLearner,
    can_self_learn,
)
from mvdist.methods.semi_paired.alignment.soft_matching import directions
from mvdist.methods.semi_paired.links import FEWEST_PAIRS
from mvdist.selection.folds import too_few_to_hold_out

SELF_LEARNED = "self-learned"
METHODS = ("orthogonal", "ridge", "whitened", SELF_LEARNED)
# With this many held-out pairs, a recall is known to about two points.
_ENOUGH_HELD_OUT = 300
_CHANCE = 0.001
# Too few pairs to determine a map have failed if they find less than this share of partners.
_LEAST_RECALL = 0.2


class MapRecipe(NamedTuple):
    """One candidate: its method, and the arguments of `Alignment.ridge` or `Alignment.rotated`."""

    method: str
    ridge: float | None = None
    whitening: float = 0.0
    restore: bool = False

    @property
    def name(self) -> str:
        """The method, with what tells the two self-learned maps apart."""
        is_left_whitened = self.method == SELF_LEARNED and not self.restore
        return f"{self.method}, whitened" if is_left_whitened else self.method

    def make(self, alignment: Alignment) -> AffineMap:
        """Return the map for the pairs' alignment or, if it is self-learned, for the matches'."""
        if self.ridge is not None:
            return alignment.ridge(self.ridge)
        return alignment.rotated(self.whitening, restore=self.restore)


_WITHOUT_PAIRS = MapRecipe(SELF_LEARNED, whitening=WHITENING, restore=True)
_RECIPES = (
    MapRecipe("orthogonal"),
    *(MapRecipe("ridge", ridge=strength) for strength in (1e-6, 1e-3, 0.01, 0.1, 1.0)),
    *(MapRecipe("whitened", whitening=whitening) for whitening in (0.5, 1.0)),
    _WITHOUT_PAIRS,
    MapRecipe(SELF_LEARNED, whitening=WHITENING),
)


@dataclass(frozen=True)
class ChosenMap:
    """A map and the evidence for it. What was not measured is NaN.

    Attributes
    ----------
    cv_recall : how often `n_held_out` pairs found their partner first among `n_gallery` rows
    agreement : that of independent starts
    candidates : a row for each candidate, with its held-out figures
    """

    map: AffineMap
    method: str
    cv_recall: float = nan
    n_held_out: int = 0
    n_gallery: int = 0
    agreement: float = nan
    candidates: Sequence[dict[str, Any]] = field(default_factory=list)


class MapChooser:
    """Fits and compares the maps of one source view.

    Parameters
    ----------
    names : the source's and the target's
    sample : their sampled rows
    by_fold : the moments of all pairs in each fold, with the source's columns first
    method : the one of `METHODS` to use, or None to choose
    """

    def __init__(
        self,
        names: tuple[str, str],
        sample: LinkSample,
        by_fold: Sequence[Moments],
        method: str | None,
        seed: int,
    ) -> None:
        self._names, self._sample, self._by_fold = "{!r} and {!r}".format(*names), sample, by_fold
        self._method, self._seed, self._learner = method, seed, SelfLearner(sample, seed)
        self._widths = [view.paired.shape[1] for view in (sample.source, sample.target)]

    def choose(self) -> ChosenMap:
        """Return the best map, or raise an `InputError` if there is no evidence for any."""
        if self._sample.n_pairs < FEWEST_PAIRS:
            return self._by_agreement()
        held_out, cosines = self._validate(self._recipes())
        recipe, ranks = held_out.choose(), held_out.nested()
        self._require_evidence(held_out)
        candidates = [
            {"method": other.name, "ridge": other.ridge, "whitening": other.whitening}
            | {"recall": held_out.recall(other), "cosine": cosine, "chosen": other == recipe}
            for other, cosine in cosines.items()
        ]
        return ChosenMap(
            self._fit([recipe], ())[recipe],
            recipe.method,
            cv_recall=float(np.mean(ranks == 1)),
            n_held_out=len(ranks),
            n_gallery=self._sample.n_gallery,
            candidates=candidates,
        )

    def _recipes(self) -> list[MapRecipe]:
        recipes = [recipe for recipe in _RECIPES if self._method in (None, recipe.method)]
        if not can_self_learn(self._sample):
            recipes = [recipe for recipe in recipes if recipe.method != SELF_LEARNED]
        if not recipes:
            raise InputError(
                f"method={SELF_LEARNED!r} needs at least {FEWEST_UNPAIRED} unpaired rows in each "
                f"of {self._names}, and no fewer than there are pairs; use method='auto'"
            )
        return recipes

    def _fit(
        self, recipes: Sequence[MapRecipe], left_out: Collection[int]
    ) -> dict[MapRecipe, AffineMap]:
        alignments = {
            matches: (self._learner.alignment if matches else self._of_pairs)(left_out)
            for matches in {recipe.method == SELF_LEARNED for recipe in recipes}
        }
        return {r: r.make(alignments[r.method == SELF_LEARNED]) for r in recipes}

    def _of_pairs(self, left_out: Collection[int]) -> Alignment:
        pairs = total(part for fold, part in enumerate(self._by_fold) if fold not in left_out)
        covariance, means = pairs.covariance(self._widths), np.split(pairs.mean, self._widths[:1])
        source, target = (PrincipalAxes.of(means[v], covariance.block(v, v)) for v in (0, 1))
        return Alignment(source, target, source.axes.T @ covariance.block(0, 1) @ target.axes)

    def _validate(
        self, recipes: Sequence[MapRecipe]
    ) -> tuple[HeldOutRanks[MapRecipe], Mapping[MapRecipe, float]]:
        """Return the held-out ranks, and each candidate's mean cosine to the true partners."""
        if len(folds := folds_to_hold_out(self._sample.folds, _ENOUGH_HELD_OUT)) < 2:
            raise too_few_to_hold_out(f"give more pairs of {self._names}")
        ranks: dict[MapRecipe, dict[int, Positions]] = {recipe: {} for recipe in recipes}
        cosines: dict[MapRecipe, list[Array]] = {recipe: [] for recipe in recipes}
        for fold in folds:
            queries, gallery = self._sample.fold_rows(fold)
            gallery = directions(gallery)
            # Distances stay the same, and float32 can tell rows apart that have a large mean.
            centre = gallery.mean(axis=0)
            for recipe, fitted in self._fit(recipes, [fold]).items():
                mapped = directions(fitted(queries))
                ranks[recipe][fold] = partner_ranks(mapped - centre, gallery - centre)[0]
                cosines[recipe].append(np.vecdot(mapped, gallery[: len(mapped)]))
        means = {recipe: float(np.concatenate(cosines[recipe]).mean()) for recipe in recipes}
        # Of maps that retrieve alike, the one that comes nearest to the true vectors is best.
        preferred = sorted(recipes, key=lambda recipe: -round(means[recipe], 9))
        return HeldOutRanks({r: ranks[r] for r in preferred}), means

    def _require_evidence(self, held_out: HeldOutRanks[MapRecipe]) -> None:
        n_pairs, n_gallery = self._sample.n_pairs, self._sample.n_gallery
        recall = np.mean(held_out.nested() == 1)
        if held_out.p_value(n_gallery) > _CHANCE:
            raise InputError(
                f"held-out pairs of {self._names} find their partners no better than by chance, so "
                f"no map was learned from the {n_pairs:,} pairs; check that paired rows are the "
                "same items, or give more pairs. Arrays of equal length are paired row for row: "
                "if they are not pairs, give them different ids"
            )
        if recall >= _LEAST_RECALL or n_pairs >= min(self._widths):
            return
        message = (
            f"the {n_pairs:,} pairs of {self._names} do not determine a map: only {recall:.0%} of "
            f"held-out pairs find their partner first among {n_gallery:,} rows; give more "
            "pairs, or some thousands of unpaired rows of the same kind of item in each view"
        )
        # From more pairs, a low recall may be the best that two unlike encoders allow.
        if n_pairs < 2 * FEWEST_PAIRS:
            raise InputError(message)
        warn(message)

    def _by_agreement(self) -> ChosenMap:
        have = f"{self._names} have {self._sample.n_pairs} different pairs"
        remedy = f"give at least {FEWEST_PAIRS} pairs, as rows with the same id in both views"
        if self._method not in (None, SELF_LEARNED):
            raise InputError(f"{have}, too few for method={self._method!r}; {remedy}")
        if not agreement.can_compare_starts(self._sample):
            raise InputError(
                f"{have}, and to be aligned without more, each needs at least "
                f"{agreement.FEWEST_ROWS} unpaired rows that vary in {agreement.LEAST_RANK} "
                f"directions; {remedy}"
            )
        alignment, reached = agreement.agreed_alignment(self._sample, self._seed)
        if alignment is None:
            raise InputError(
                f"{have}, and no alignment was found without more: independent starts agree by "
                f"{reached:.2f}, where {agreement.LEAST_AGREEMENT} is needed. The views may hold "
                f"different kinds of item, or too few rows; {remedy}"
            )
        return ChosenMap(_WITHOUT_PAIRS.make(alignment), SELF_LEARNED, agreement=reached)
