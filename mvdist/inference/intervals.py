"""Bootstrap intervals for an estimator's correlations and loadings."""

from dataclasses import dataclass
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mvdist.arrays import Array, Positions
from mvdist.data.inputs import Views
from mvdist.engine.resamples import map_resamples, require_room_for_resamples
from mvdist.errors import InputError
from mvdist.inference.declared_draws import DeclaredDraws
from mvdist.inference.draws import Draw, refitted_draws, stacked_loadings
from mvdist.inference.held_out_folds import dealt
from mvdist.inference.notes import notes_on_fit
from mvdist.inference.printed import Printed, check_share, component_index
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.model.outcomes import OutcomeModel
from mvdist.model.parameters import count_or_auto, seed_of
from mvdist.model.shared_space import SharedSpace

_DECLARED_DRAWS, _REFITTED_DRAWS = 1000, 100
_BATCH = 10
_FEWEST_GROUPS, _FEWEST_BLOCKS = 15, 8
_COLUMNS = ["estimate", "lower", "upper"]


@dataclass(frozen=True, repr=False, eq=False)
class Intervals(Printed):
    """The result of `bootstrap`. Each table has the columns `estimate`, `lower` and `upper`.

    Attributes
    ----------
    correlations : DataFrame
        A row for each component. `held_out` is the mean on the rows that draws left out.
    loadings : dict of DataFrame
        For each view, a row for each component and column; NaN for a constant column.
    qvalues : dict of Series
        For the same rows, the false discovery rate at which a loading differs from 0, among all the
        columns and components. The intervals themselves are for one column at a time.
    confidence : float
        How often an interval should hold the population's value.
    n_resamples, n_rows, n_groups : int
        How many draws there were, from how many rows, in how many independent groups.
    description : str
        The method, views, rows and confounds, in words.
    notes : tuple of str
        Sentences on the study's design, any cautions, pairs of views, and what the resamples draw.
    """

    correlations: pd.DataFrame
    loadings: dict[str, pd.DataFrame]
    qvalues: dict[str, pd.Series]
    confidence: float
    n_resamples: int
    n_rows: int
    n_groups: int
    description: str
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return every interval as a row, named by `quantity`, `component`, `view` and `column`.

        A loading has its `qvalue` too.
        """
        loadings = pd.concat(self.loadings, names=["view"]).assign(
            qvalue=pd.concat(self.qvalues).to_numpy()
        )
        loadings = loadings.reset_index().assign(quantity="loading")
        correlations = self.correlations.reset_index().assign(quantity="correlation")
        table = pd.concat([correlations, loadings], ignore_index=True)
        return table[["quantity", "component", "view", "column", *_COLUMNS, "qvalue"]]

    def _parts(self) -> list[str | pd.DataFrame]:
        n_clear = {
            view: (qvalues <= 1 - self.confidence).groupby("component").sum()
            for view, qvalues in self.qvalues.items()
        }
        return [
            f"{100 * self.confidence:g}% intervals for {self.description}; "
            f"{self.n_resamples:,} resamples",
            *self.notes,
            "Correlations",
            self.correlations,
            "Columns whose loading differs from 0, at a false discovery rate of "
            f"{100 - 100 * self.confidence:.3g}%",
            pd.DataFrame(n_clear),
        ]


def bootstrap(
    estimator: SharedSpace | OutcomeModel,
    views: Views,
    n_resamples: int | str = "auto",
    confidence: float = 0.95,
    groups: Any = None,
    *,
    confounds: Any = None,
    strata: Any = None,
    ordered: bool | None = None,
    y: Any = None,
    random_state: int = 0,
) -> Intervals:
    """Give intervals for each component's correlation, and for each column's loading.

    Rows, whole groups or blocks of a series are drawn with replacement, and the estimator is
    fitted to each draw. If it declares its problem, as `RidgeCCA` does, that is solved instead,
    with the settings of the fit to all rows. Each draw's components are matched to that fit's in
    order and sign. The rows are read once and held in memory.

    Parameters
    ----------
    estimator : shared-space estimator or DIABLO
        Fitted or not. Only its parameters are used, and it is left as it was.
    views : list, dict or Corpus
        In any form that `fit` takes. Rows that lack a view are used if the estimator uses them.
    n_resamples : int or "auto", default "auto"
        How many draws, up to 10,000,000. "auto" is 1,000 for a declared problem and 100 where
        each draw is a whole fit, or more if `confidence` needs them.
    confidence : float, default 0.95
        How often an interval should hold the population's value.
    groups : array (rows,) or Series, optional
        Equal for rows that are not independent, such as a family's. A corpus has its own.
    confounds : array, DataFrame or str, optional
        Columns to regress out, or the name of a view of them. By default, the estimator's.
    strata : array (rows,), Series or str, optional
        Each row's site or type of family, or the name of a view whose equal rows form one. The
        strata's means are regressed out, as in `permutation_test`.
    ordered : bool, optional
        True if the rows are a series, and False if their order means nothing. By default the
        rows are inspected.
    y : array (rows,), or a list or dict with one for each view, optional
        Labels, for an estimator that needs them. A corpus has its own.
    random_state : int, default 0
        Seeds the draws.

    Returns
    -------
    Intervals

    Raises
    ------
    InputError
        If there are fewer than 15 independent rows or groups, or 8 blocks of a series, or if a
        draw cannot be fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mvdist import CCA
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> bootstrap(CCA(1), [sepals, petals], 100).correlations["lower"].round(1).tolist()
    [0.9]
    """
    count = count_or_auto("n_resamples", n_resamples)
    tail = (1 - check_share("confidence", confidence)) / 2
    fewest = ceil((1 - 1e-9) / tail - 1)
    require_room_for_resamples("n_resamples", count or fewest)
    if count and count < fewest:
        raise InputError(f"n_resamples must be at least {fewest:,} for this confidence")
    seed = seed_of(random_state) % 2**63
    rows = ResampledRows.read(estimator, views, confounds, groups, seed, y, strata, ordered)
    if rows.n_paired_groups < _FEWEST_GROUPS:
        raise InputError(
            f"a bootstrap needs at least {_FEWEST_GROUPS} independent rows or groups that pair two "
            f"views, but there are {rows.n_paired_groups}"
        )
    units = _units_to_draw(rows)
    if not (n_components := rows.model.n_components_):
        raise InputError("the model has no components: it found nothing that the views share")
    count = count or max(fewest, _DECLARED_DRAWS if rows.declaration else _REFITTED_DRAWS)
    n_loadings = n_components * sum(rows.tested.widths.values())
    require_room_for_resamples("n_resamples", count, 12 * n_loadings)
    if rows.declaration:
        work = DeclaredDraws.of(rows, rows.declaration, units, seed)
        each = list(chain(*map_resamples(work, count, _BATCH, work.task_bytes, "Resamples")))
    else:
        each = refitted_draws(rows, units, count, seed)
    draws = Draw(*map(np.array, zip(*each, strict=True)))
    counts, n_groups = rows.count_used(), min(rows.n_paired_groups, int(units[-1]) + 1)
    loadings = _loading_tables(rows, draws, tail, n_groups)
    return Intervals(
        _correlation_table(rows.model.correlations_, draws, tail),
        loadings,
        _qvalues(loadings, draws, n_groups),
        confidence,
        count,
        *counts,
        rows.description(counts),
        (*notes_on_fit(rows), _describe_draws(rows, units)),
    )


def _units_to_draw(rows: ResampledRows) -> Positions:
    """Return for each row the unit that it is drawn with: its group, or its block of a series."""
    if not (series := rows.design.series):
        return rows.groups
    n_blocks = min(rows.n_groups, len(rows.block) // series.dependence_length)
    if n_blocks < _FEWEST_BLOCKS:
        raise InputError(
            f"the rows are a series whose dependence reaches about {series.dependence_length:,} "
            f"rows, so they hold {n_blocks} independent blocks, and a bootstrap needs "
            f"{_FEWEST_BLOCKS}; use the differences between consecutive rows, or give "
            "ordered=False if their order means nothing"
        )
    return dealt(rows.n_groups, n_blocks, consecutive=True)[rows.groups]


def _describe_draws(rows: ResampledRows, units: Positions) -> str:
    picked = "whole groups" if rows.n_groups < len(rows.block) else "rows"
    if rows.design.series:
        picked = f"from {units[-1] + 1:,} blocks of consecutive rows"
    return f"Each resample draws {picked} with replacement."


def _correlation_table(estimate: Array, draws: Draw, tail: float) -> pd.DataFrame:
    """A fit flatters its own rows and a draw does so twice over, so percentiles lie too high.

    The lower bound is from the rows that each draw left out. The upper one adds the draws' spread,
    on Fisher's scale, to the estimate.
    """
    spread = _fisher(draws.correlations)
    reach = np.quantile(spread, 1 - tail, axis=0) - spread.mean(axis=0)
    columns = {
        "estimate": estimate,
        "lower": np.minimum(np.nanquantile(draws.held_out, tail, axis=0), estimate),
        "upper": np.maximum(np.tanh(_fisher(estimate) + reach), estimate),
        "held_out": np.nanmean(draws.held_out, axis=0),
    }
    return pd.DataFrame(columns, component_index(len(estimate)))


def _loading_tables(
    rows: ResampledRows, draws: Draw, tail: float, n_groups: int
) -> dict[str, pd.DataFrame]:
    """Percentiles, as far out as Student's t would be: draws from few groups spread too little."""
    reach = stats.t.ppf(tail, n_groups - 1) * np.sqrt(n_groups / (n_groups - 1))
    shares = stats.norm.cdf([reach, -reach])
    lower, upper = np.quantile(draws.loadings, shares, axis=0, method="weibull")
    estimate = stacked_loadings(rows.model, rows.corpus, rows)
    values = np.array([estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)]).T
    tables = {}
    for view in rows.tested.views:
        spec = rows.tested.specs[view]
        names = [component_index(len(values)), list(spec.columns or range(spec.width))]
        index = pd.MultiIndex.from_product(names, names=["component", "column"])
        of_view, values = np.split(values, [spec.width], axis=1)
        tables[view] = pd.DataFrame(of_view.reshape(-1, 3), index, _COLUMNS)
    return tables


def _qvalues(loadings: dict[str, pd.DataFrame], draws: Draw, n_groups: int) -> dict[str, pd.Series]:
    """Benjamini and Hochberg's, of t-tests on Fisher's scale: draws are too few for small tails."""
    n_components = draws.loadings.shape[2]
    by_view = [
        table["estimate"].to_numpy().reshape(n_components, -1) for table in loadings.values()
    ]
    # Scores that change from draw to draw pull the draws to 0, and that counts as error too.
    estimates = _fisher(np.hstack(by_view))
    errors = np.sqrt(
        np.mean((_fisher(draws.loadings.astype(np.float64)) - estimates.T) ** 2, axis=0)
    ).T
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.abs(estimates) / errors * np.sqrt(1 - 1 / n_groups)
    qvalues = 2 * stats.t.sf(sizes, n_groups - 1)
    qvalues[~np.isnan(qvalues)] = stats.false_discovery_control(qvalues[~np.isnan(qvalues)])
    parts = np.split(qvalues, np.cumsum([values.shape[1] for values in by_view[:-1]]), axis=1)
    return {
        view: pd.Series(part.ravel(), table.index, name="qvalue")
        for (view, table), part in zip(loadings.items(), parts, strict=True)
    }


def _fisher(correlations: Array) -> Array:
    return np.arctanh(np.clip(correlations, -1 + 1e-12, 1 - 1e-12))
