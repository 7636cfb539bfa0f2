"""Stability selection: how often each column is selected in halves of the rows.

The halves come in complementary pairs (Shah and Samworth, 2013). A column's frequency can reach τ
only if both halves select it in 2τ - 1 of the pairs, and the halves are independent. So if a fit
selects q of p columns, and those without signal no more often than at random, at most
q² / ((2τ - 1) p) of them are expected to reach τ. That is Meinshausen and Bühlmann's bound (2010).
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from math import ceil, floor, sqrt
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from mvdist.arrays import Mask, dense
from mvdist.data.inputs import Views
from mvdist.engine.progress import progress
from mvdist.engine.resamples import require_room_for_resamples
from mvdist.errors import InputError, listing, quietly
from mvdist.inference.layout import RowLayout
from mvdist.inference.printed import Printed
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.model.outcomes import OutcomeModel
from mvdist.model.parameters import positive, positive_integer, seed_of
from mvdist.model.shared_space import SharedSpace

_FEWEST_GROUPS = 12
_HIGHEST_CUTOFF = 0.9
_CHOSEN_PARAMETERS = ("n_components", "keep", "penalty", "scale")
_SHOWN_COLUMNS = 30


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printed):
    """The result of `stability_selection`.

    Attributes
    ----------
    columns : dict of DataFrame
        For each view that selects, a row for each column. `frequency` is the share of the fits in
        which some component selects it, and `leading` the share in which it is among the
        `n_leading` with the largest weights. It is `stable` if the latter reaches the `cutoff`.
    bounds : DataFrame
        For each of those views, `n_leading`, the `cutoff`, `n_stable`, and the bound on the
        `expected_false` among the stable columns.
    n_resamples, n_rows, n_groups : int
        How many halves were fitted, of how many rows, in how many independent groups.
    description : str
        The method, views, rows and confounds, in words.
    """

    columns: dict[str, pd.DataFrame]
    bounds: pd.DataFrame
    n_resamples: int
    n_rows: int
    n_groups: int
    description: str

    @property
    def stable(self) -> dict[str, list[Any]]:
        """For each view, the names or positions of its stable columns, the steadiest first."""
        return {
            view: table["leading"][table["stable"]]
            .sort_values(ascending=False, kind="stable")
            .index.tolist()
            for view, table in self.columns.items()
        }

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each `view` and `column`, with `frequency`, `leading` and `stable`."""
        return pd.concat(self.columns, names=["view"]).reset_index()

    def _parts(self) -> list[str | pd.DataFrame]:
        parts: list[str | pd.DataFrame] = [
            f"Stability of {self.description}; {self.n_resamples:,} halves",
            f"Stable columns: {self.bounds['n_stable'].sum():,}, of which at most "
            f"{self.bounds['expected_false'].sum():.2g} are expected to be false",
            self.bounds,
        ]
        stable = {
            view: self.columns[view].loc[names[:_SHOWN_COLUMNS], ["frequency", "leading"]]
            for view, names in self.stable.items()
            if names
        }
        if stable:
            parts.append(pd.concat(stable, names=["view"]))
        return parts + [self._why_none(view) for view in self.columns if view not in stable]

    def _why_none(self, view: str) -> str:
        frequencies, n_leading = self.columns[view]["frequency"], self.bounds["n_leading"][view]
        steady = frequencies[frequencies >= _HIGHEST_CUTOFF].sort_values(ascending=False)
        if steady.empty:
            return f"No column of {view!r} is stable: the halves select different ones."
        return (
            f"No column of {view!r} is stable, although {_HIGHEST_CUTOFF:.0%} of the halves or "
            f"more select {listing(steady.index.tolist())}. A fit selects {frequencies.sum():.0f} "
            f"of {len(frequencies):,} columns, so that could be chance, and the bound lets only "
            f"the leading {n_leading} count. Raise expected_false, or keep fewer."
        )


def stability_selection(
    estimator: SharedSpace | OutcomeModel,
    views: Views,
    y: Any = None,
    *,
    expected_false: float = 1.0,
    n_resamples: int = 100,
    groups: Any = None,
    confounds: Any = None,
    strata: Any = None,
    ordered: bool | None = None,
    random_state: int = 0,
) -> Stability:
    """Find how often a sparse method selects each column, and which columns are stable.

    The estimator is tuned once, on all rows, and then fitted with those settings to random halves
    of them. Groups and near copies stay whole, and a series is cut into two stretches. The rows are
    read once and held in memory.

    Parameters
    ----------
    estimator : SparseCCA, DIABLO, or PLS with `keep`
        Fitted or not. Only its parameters are used, and it is left as it was.
    views : list, dict or Corpus
        In any form that `fit` takes.
    y : array (rows,) or Series, optional
        The outcome, for `DIABLO`. A corpus has its own.
    expected_false : float, default 1
        The most columns without signal that the stable ones of all views may be expected to hold.
    n_resamples : int, default 100
        How many halves to fit. They come in pairs, so an odd number is raised by one.
    groups : array (rows,) or Series, optional
        Equal for rows that are not independent, such as a family's. A corpus has its own.
    confounds : array, DataFrame or str, optional
        Columns to regress out, or the name of a view of them. By default, the estimator's.
    strata : array (rows,) or Series, optional
        Each row's site or type. It is a confound, and each stratum is halved by itself.
    ordered : bool, optional
        Whether the rows are a series. By default that is found out.
    random_state : int, default 0
        Seeds the halves.

    Returns
    -------
    Stability

    Raises
    ------
    InputError
        If the estimator selects no columns, or there are fewer than 12 independent rows or groups.

    Examples
    --------
    >>> from mvdist import SparseCCA
    >>> noise = np.random.default_rng(0).normal(size=(3, 200, 30))
    >>> views = list(noise[:2] + 2 * noise[2, :, :1] * (np.arange(30) < 2))
    >>> stability_selection(SparseCCA(1, keep=2), views, n_resamples=20).stable
    {'view0': [0, 1], 'view1': [0, 1]}
    """
    allowed, seed = positive("expected_false", expected_false), seed_of(random_state) % 2**63
    n_pairs = ceil(positive_integer("n_resamples", n_resamples) / 2)
    require_room_for_resamples("n_resamples", 2 * n_pairs)
    rows = ResampledRows.read(estimator, views, confounds, groups, seed, y, strata, ordered)
    if rows.n_groups < _FEWEST_GROUPS:
        raise InputError(
            f"stability selection halves the rows, which takes {_FEWEST_GROUPS} independent rows "
            f"or groups, but there are {rows.n_groups}"
        )
    selecting = _selecting_views(rows.model)
    settled = replace(rows, estimator=_with_chosen_parameters(rows.model))
    selections = []
    with quietly(), progress("Halves", 2 * n_pairs, None) as advance:
        for number in range(n_pairs):
            first = _first_half(rows.layout, np.random.default_rng([seed, number]))
            selections += [_selected(settled, half) for half in (first, ~first)]
            advance(2)
    columns, bounds = {}, {}
    for view in selecting:
        spec, rankings = rows.tested.specs[view], [_ranking(fit[view]) for fit in selections]
        names = pd.Index(spec.columns or range(spec.width), name="column")
        # A constant column cannot be selected, so it must not dilute the bound.
        n_varying = int(np.sum(_varies(rows, view)))
        columns[view], bounds[view] = _tables(rankings, names, n_varying, allowed / len(selecting))
    table = pd.DataFrame.from_dict(bounds, orient="index").rename_axis("view")
    counts = rows.count_used()
    return Stability(columns, table, 2 * n_pairs, *counts, rows.description(counts))


def _selecting_views(model: SharedSpace) -> list[str]:
    keep = getattr(model, "keep_", None)
    views = [view for view in getattr(model, "selected_", ()) if keep is None or keep[view]]
    if not views:
        raise InputError(
            f"this {type(model).__name__} selects no columns; use SparseCCA, DIABLO, or PLS "
            "with keep"
        )
    return views


def _with_chosen_parameters(model: SharedSpace) -> SharedSpace:
    """Return an unfitted copy in which nothing is left to choose."""
    names = [name for name in _CHOSEN_PARAMETERS if hasattr(model, f"{name}_")]
    return clone(model).set_params(**{name: getattr(model, f"{name}_") for name in names})


def _first_half(layout: RowLayout, random: np.random.Generator) -> Mask:
    """Return the rows of half of the groups: one stretch of a series, or half of each kind."""
    n_groups = len(layout.sizes)
    if layout.is_series:
        return (layout.groups + random.integers(n_groups)) % n_groups < n_groups / 2
    turns = np.argsort(np.lexsort((random.random(n_groups), layout.kinds)))
    return (turns % 2 == 0)[layout.groups]


def _selected(rows: ResampledRows, half: Mask) -> dict[str, list[list[Any]]]:
    try:
        return rows.fit(rows.subset(np.flatnonzero(half))).fitted_.details["selected"]
    except InputError as error:
        raise InputError(f"the estimator cannot be fitted to half of the rows: {error}") from error


def _ranking(by_component: Sequence[Sequence[Any]]) -> list[Any]:
    """The selected columns: each component's first, then each one's second, and so on."""
    in_turn = dict.fromkeys(chain(*zip_longest(*by_component)))
    return [name for name in in_turn if name is not None]


def _varies(rows: ResampledRows, view: str) -> Mask:
    values = rows.columns[view][rows.block.present[view]]
    return dense(values.max(axis=0)).ravel() > dense(values.min(axis=0)).ravel()


def _tables(
    rankings: Sequence[Sequence[Any]], names: pd.Index, n_varying: int, allowed: float
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return one view's frequencies, and the figures of its bound.

    If the fits select more columns than the bound allows, only their leading ones count for it.
    """

    def shares(selections: Sequence[Sequence[Any]]) -> pd.Series:
        counts = Counter(chain(*selections))
        return pd.Series([counts[name] / len(selections) for name in names], names)

    most = floor(sqrt((2 * _HIGHEST_CUTOFF - 1) * allowed * n_varying))
    n_leading = min(most, max(map(len, rankings)))
    leading, chance = (
        shares([ranking[:n_leading] for ranking in rankings]),
        n_leading**2 / n_varying,
    )
    # The lowest frequency that the fits can give, above a half, at which the bound is met.
    n_needed = max(ceil(len(rankings) * (1 + chance / allowed) / 2 - 1e-9), len(rankings) // 2 + 1)
    cutoff = n_needed / len(rankings)
    table = pd.DataFrame(
        {"frequency": shares(rankings), "leading": leading, "stable": leading >= cutoff}
    )
    figures = {"n_leading": n_leading, "cutoff": cutoff, "n_stable": int(table["stable"].sum())}
    return table, figures | {"expected_false": chance / (2 * cutoff - 1)}
