"""Bootstrap intervals for an estimator's correlations and loadings."""

from dataclasses import dataclass
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.engine.resamples import map_resamples, require_room_for_resamples
from mvdist.errors import InputError
from mvdist.inference.declared_draws import DeclaredDraws
from mvdist.inference.draws import Draw, refitted_draws, stacked_loadings
from mvdist.inference.printed import Printed, check_share, component_index
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.model.parameters import count_or_auto, seed_of
from mvdist.model.shared_space import SharedSpace

_DECLARED_DRAWS, _REFITTED_DRAWS = 1000, 100
_BATCH = 10
_FEWEST_GROUPS = 15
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
    confidence : float
        How often an interval should hold the population's value.
    n_resamples, n_rows, n_groups : int
        How many draws there were, from how many rows, in how many independent groups.
    description : str
        The method, views, rows and confounds, in words.
    """

    correlations: pd.DataFrame
    loadings: dict[str, pd.DataFrame]
    confidence: float
    n_resamples: int
    n_rows: int
    n_groups: int
    description: str

    def to_frame(self) -> pd.DataFrame:
        """Return every interval as a row, named by `quantity`, `component`, `view` and `column`."""
        loadings = pd.concat(self.loadings, names=["view"]).reset_index().assign(quantity="loading")
        correlations = self.correlations.reset_index().assign(quantity="correlation")
        table = pd.concat([correlations, loadings], ignore_index=True)
        return table[["quantity", "component", "view", "column", *_COLUMNS]]

    def _parts(self) -> list[str | pd.DataFrame]:
        n_clear = {
            view: ((table["lower"] > 0) | (table["upper"] < 0)).groupby("component").sum()
            for view, table in self.loadings.items()
        }
        return [
            f"{100 * self.confidence:g}% intervals for {self.description}; "
            f"{self.n_resamples:,} resamples",
            "Correlations",
            self.correlations,
            "Columns whose loading's interval leaves out 0",
            pd.DataFrame(n_clear),
        ]


def bootstrap(
    estimator: SharedSpace,
    views: Views,
    n_resamples: int | str = "auto",
    confidence: float = 0.95,
    groups: Any = None,
    *,
    confounds: Any = None,
    y: Any = None,
    random_state: int = 0,
) -> Intervals:
    """Give intervals for each component's correlation, and for each column's loading.

    Rows, or whole groups, are drawn with replacement, and the estimator is fitted to each draw. If
    it declares its problem, as `RidgeCCA` does, that is solved instead, with the settings of the
    fit to all rows. Each draw's components are matched to that fit's in order and sign. The rows
    are read once and held in memory.

    Parameters
    ----------
    estimator : shared-space estimator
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
        If there are fewer than 15 independent rows or groups, or a draw cannot be fitted.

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
    rows = ResampledRows.read(estimator, views, confounds, groups, seed, y)
    if rows.n_paired_groups < _FEWEST_GROUPS:
        raise InputError(
            f"a bootstrap needs at least {_FEWEST_GROUPS} independent rows or groups that pair two "
            f"views, but there are {rows.n_paired_groups}"
        )
    if not (n_components := rows.model.n_components_):
        raise InputError("the model has no components: it found nothing that the views share")
    count = count or max(fewest, _DECLARED_DRAWS if rows.declaration else _REFITTED_DRAWS)
    n_loadings = n_components * sum(rows.tested.widths.values())
    require_room_for_resamples("n_resamples", count, 12 * n_loadings)
    if rows.declaration:
        work = DeclaredDraws.of(rows, rows.declaration, seed)
        each = list(chain(*map_resamples(work, count, _BATCH, work.task_bytes, "Resamples")))
    else:
        each = refitted_draws(rows, count, seed)
    draws = Draw(*map(np.array, zip(*each, strict=True)))
    return Intervals(
        _correlation_table(rows.model.correlations_, draws, tail),
        _loading_tables(rows, draws, tail),
        confidence,
        count,
        len(rows.block),
        rows.n_groups,
        rows.description(),
    )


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


def _loading_tables(rows: ResampledRows, draws: Draw, tail: float) -> dict[str, pd.DataFrame]:
    """Percentiles, as far out as Student's t would be: draws from few groups spread too little."""
    n_groups = rows.n_paired_groups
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


def _fisher(correlations: Array) -> Array:
    return np.arctanh(np.clip(correlations, -1 + 1e-12, 1 - 1e-12))
