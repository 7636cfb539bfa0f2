"""Which folds to hold out, whether to nest the search, and how to average the folds' scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mvdist.arrays import Array
from mvdist.errors import InputError
from mvdist.linalg.moments import Moments
from mvdist.reductions.folds import COUNTED_KEYS

Choice = TypeVar("Choice")
# The numbers of some folds.
FoldSet = frozenset[int]
NO_FOLDS: FoldSet = frozenset()

# The best of many settings flatters its own folds, by about 1 / sqrt(rows) on noise. Below this
# many different rows or groups, each fold is scored with a setting that was chosen without it.
NESTED_BELOW_ROWS = COUNTED_KEYS
# With this many held-out rows, further folds would cost time and change no choice.
ENOUGH_HELD_OUT = 10_000
# A fold whose rows spread this many times as far as usual has an outlier.
OUTLIER_SPREAD = 2
# How far a fold's score may lie from the median of the folds, in standard errors.
_STANDARD_ERRORS = 2.5
_GIVE_VALUES = "give a value for each parameter that is 'auto', as in shrinkage=0.1, scale=True"


@dataclass(frozen=True)
class ScoredFolds:
    """The folds that a cross-validation holds out in turn. `choose_folds` makes one.

    Attributes
    ----------
    sizes : mapping of int to int
        The number of each fold that is scored, and how many rows it has. Other folds are only
        ever trained on.
    n_independent : int
        How many different rows, or groups of rows, all folds have together.
    nests : bool
        Whether to nest a search on few rows. That changes the held-out scores, but not the choice.
    """

    sizes: Mapping[int, int]
    n_independent: int
    nests: bool = True

    @property
    def is_nested(self) -> bool:
        """Whether each fold is scored with a choice that was made without it."""
        return self.nests and self.n_independent < NESTED_BELOW_ROWS and len(self.sizes) > 2

    def hidden_for(self, fold: int) -> FoldSet:
        """Return the folds to hide from the search whose choice is scored on `fold`."""
        return frozenset([fold]) if self.is_nested else NO_FOLDS

    @property
    def searches(self) -> list[FoldSet]:
        """The hidden folds of every search that is needed. The final search, with none, leads."""
        return list(dict.fromkeys([NO_FOLDS, *map(self.hidden_for, self.sizes)]))

    def visible(self, hidden: FoldSet = NO_FOLDS) -> list[int]:
        """Return the folds that a search may score on, if it must not use those in `hidden`."""
        return [fold for fold in self.sizes if fold not in hidden]

    def n_scored(self, hidden: FoldSet = NO_FOLDS) -> int:
        """Return how many independent rows the scores of the folds outside `hidden` rest on."""
        return min(self.n_independent, sum(self.sizes[fold] for fold in self.visible(hidden)))

    def select(
        self, search: Callable[[FoldSet], Choice], score: Callable[[Choice, int], Array]
    ) -> tuple[Choice, Array]:
        """Run a search, and again without each fold if the rows are few.

        Parameters
        ----------
        search : callable
            `search(hidden)` returns the choice that it makes without the hidden folds.
        score : callable
            `score(choice, fold)` returns the correlations on a fold, of a fit without it.

        Returns
        -------
        choice : what the search that uses every fold returned
        cv_correlations : ndarray of shape (n_components,)
            The held-out correlations that choosing in this way reaches.
        """
        choices = {hidden: search(hidden) for hidden in self.searches}
        by_fold = {fold: score(choices[self.hidden_for(fold)], fold) for fold in self.sizes}
        return choices[NO_FOLDS], self.combine(by_fold)

    def combine(self, by_fold: Mapping[int, Array]) -> Array:
        """Return the mean of the folds' correlations, weighted by their rows.

        One outlier gives its fold a correlation near 1 or -1, whatever the other rows do. So each
        fold's value is first clipped to a few standard errors around the median of the folds.

        Parameters
        ----------
        by_fold : mapping of int to ndarray of shape (n_components,)
            Each fold's correlations. A fold may lack the last components.

        Returns
        -------
        ndarray of shape (n_components,)
        """
        if not any(map(len, by_fold.values())):
            return np.zeros(0)
        values = np.full((len(by_fold), max(map(len, by_fold.values()))), np.nan)
        for row, correlations in zip(values, by_fold.values(), strict=True):
            row[: len(correlations)] = correlations
        weights = np.array([[self.sizes[fold] - 1] for fold in by_fold])
        # Repeated rows make a fold no surer.
        weights = weights * min(1, self.n_independent / sum(self.sizes.values()))
        # NumPy's median of an array with NaN takes ten times as long.
        median = (np.nanmedian if np.isnan(values).any() else np.median)(values, axis=0)
        reach = _STANDARD_ERRORS / np.sqrt(weights)
        values = np.clip(values, median - reach, median + reach)
        return np.nansum(values * weights, axis=0) / np.sum(~np.isnan(values) * weights, axis=0)

    def combine_pairs(self, by_fold: Mapping[int, Array]) -> Array:
        """Return `combine` for each pair of views, from each fold's (pairs, components).

        A pair is averaged over the folds in which it is not NaN, and is NaN if there are none.
        """
        count = max(by_pair.shape[1] for by_pair in by_fold.values())
        combined = np.full((len(next(iter(by_fold.values()))), count), np.nan)
        for pair, row in enumerate(combined):
            of_pair = {fold: by_pair[pair] for fold, by_pair in by_fold.items()}
            values = self.combine({f: of_pair[f] for f in of_pair if np.isfinite(of_pair[f]).all()})
            row[: len(values)] = values
        return combined


def choose_folds(
    sizes: Sequence[int],
    spreads: Sequence[float],
    n_independent: int,
    *,
    enough: float = ENOUGH_HELD_OUT,
    fewest: int = 1,
    remedy: str = _GIVE_VALUES,
) -> ScoredFolds:
    """Choose the folds to score: those whose rows vary, and no more than are needed.

    Parameters
    ----------
    sizes : sequence of int
        The number of rows in each part of the data.
    spreads : sequence of float
        For each of the leading parts that may be held out, how far its rows spread, as `spread`
        measures it. A fold with 0 is not scored, and one with an outlier is scored last.
    n_independent : int
        How many different rows, or groups of rows, there are.
    enough : float
        No further fold is added once this many rows are held out, unless rows are mostly repeats.
    fewest : int
        How many folds to score even if fewer have enough rows.
    remedy : str
        What the error tells the user to do.

    Returns
    -------
    ScoredFolds

    Raises
    ------
    InputError
        If too few rows can be held out to measure a correlation.
    """
    usable = [
        fold
        for fold, fold_spread in enumerate(spreads)
        if fold_spread > 0 and sizes[fold] > 1 and sum(sizes) - sizes[fold] > 2
    ]
    outlier_above = OUTLIER_SPREAD * np.median([spreads[fold] for fold in usable] or 0)
    scored: dict[int, int] = {}
    for fold in sorted(usable, key=lambda fold: spreads[fold] > outlier_above):
        scored[fold] = sizes[fold]
        many = sum(scored.values()) >= enough and n_independent >= NESTED_BELOW_ROWS
        if many and len(scored) >= fewest:
            break
    if sum(scored.values()) - len(scored) < 2:
        raise too_few_to_hold_out(remedy)
    return ScoredFolds(scored, n_independent)


def too_few_to_hold_out(remedy: str = _GIVE_VALUES) -> InputError:
    """Return the error for data that cannot be cross-validated, which ends with the remedy."""
    return InputError(
        f"there are too few different rows or groups to hold some out; {remedy}, or try another "
        "random_state"
    )


def spread(moments: Moments) -> float:
    """Return the rows' mean squared distance from their mean."""
    squares = np.diag(moments.scatter) if moments.scatter.ndim == 2 else moments.scatter
    return float(squares.sum()) / max(1, moments.n_rows)
