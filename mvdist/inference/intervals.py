"""Bootstrap intervals for an estimator's correlations and loadings."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.inputs import Views
from mvdist.engine.resamples import map_resamples, require_room_for_resamples
from mvdist.errors import InputError
from mvdist.features.maps import apply
from mvdist.features.nystroem import Nystroem
from mvdist.inference.columns import centred, principal_coordinates, scaling_of
from mvdist.inference.declared_draws import (
    Drawn,
    Redraws,
    Refit,
    RidgeRefit,
    SparseRefit,
    correlation_bounds,
    correlations_between,
    loading_bounds,
)
from mvdist.inference.printed import Printed, components, share
from mvdist.inference.resampled_rows import Study
from mvdist.linalg.covariance import Array
from mvdist.linalg.ridge import Setting
from mvdist.methods.kernel.kernel_cca import KernelCCA
from mvdist.methods.sparse.sparse_cca import SparseCCA
from mvdist.model.parameters import positive_integer, seed_of

_BATCH = 10
_FEWEST_GROUPS = 15
# A draw holds 63% of the rows on average, and seldom less than this.
_SURELY_DRAWN = 0.55


@dataclass(frozen=True, repr=False, eq=False)
class Intervals(Printed):
    """What `bootstrap` found. Each table has the columns `estimate`, `lower` and `upper`.

    Attributes
    ----------
    correlations : a row for each component. `held_out` is the mean on rows that draws left out.
    loadings : for each view, a row for each component and column; NaN for a constant column
    """

    correlations: pd.DataFrame
    loadings: dict[str, pd.DataFrame]
    confidence: float
    n_resamples: int
    n_rows: int
    n_groups: int
    description: str

    def to_frame(self) -> pd.DataFrame:
        """Every interval, a row each."""
        loadings = pd.concat(self.loadings, names=["view"]).reset_index()
        tables = [self.correlations.reset_index().assign(quantity="correlation")]
        table = pd.concat([*tables, loadings.assign(quantity="loading")], ignore_index=True)
        return table[["quantity", "component", "view", "column", "estimate", "lower", "upper"]]

    def _parts(self) -> list[str | pd.DataFrame]:
        clear = {
            view: ((own["lower"] > 0) | (own["upper"] < 0)).groupby("component").sum()
            for view, own in self.loadings.items()
        }
        return [
            f"{100 * self.confidence:g}% intervals for {self.description}; "
            f"{self.n_resamples:,} resamples",
            "Correlations",
            self.correlations,
            "Columns whose loading's interval leaves out 0",
            pd.DataFrame(clear),
        ]


def bootstrap(
    estimator: Any,
    views: Views,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    groups: Any = None,
    *,
    confounds: Any = None,
    random_state: int = 0,
) -> Intervals:
    """Intervals for each component's correlation, and for each column's with its view's score.

    Rows, or whole groups, are drawn with replacement. Each draw is refitted with the shrinkage,
    penalty, scaling and landmarks of the fit on all rows, and its components are matched to that
    fit's in order and sign. The rows are read once and held in memory.

    Parameters
    ----------
    n_resamples : how many draws; at most 10,000,000
    confidence : how often an interval should hold the population's value
    estimator, views, groups, confounds, random_state : as for `permutation_test`
    """
    count, tail = (
        positive_integer("n_resamples", n_resamples),
        (1 - share("confidence", confidence)) / 2,
    )
    require_room_for_resamples("n_resamples", count)
    if (count + 1) * tail < 1 - 1e-9:
        raise InputError(f"n_resamples must be at least {1 / tail - 1:,.0f} for this confidence")
    seed = seed_of(random_state) % 2**63
    study = Study.of(estimator, views, confounds, groups, seed)
    if study.n_groups < _FEWEST_GROUPS:
        raise InputError(
            f"a bootstrap needs at least {_FEWEST_GROUPS} independent rows or groups, but there "
            f"are {study.n_groups}"
        )
    model, columns = study.model, study.residuals
    n_loadings = model.n_components_ * sum(study.design.widths.values())
    require_room_for_resamples("n_resamples", count, 12 * n_loadings)
    scored = model._scorer(study.corpus).scored(study.corpus.rows.read()).values
    scores = [centred(scored[view]) for view in columns]
    refit, features = _refit(study)
    work = Redraws(
        refit, features, [*columns.values()], scores, study.confounds, study.groups, seed
    )
    batches = map_resamples(work, count, _BATCH, work.task_bytes, "Resamples")
    drawn = Drawn(*map(np.concatenate, zip(*batches, strict=True)))
    lower, upper = correlation_bounds(model.correlations_, drawn, tail)
    correlations = {"estimate": model.correlations_, "lower": lower, "upper": upper}
    correlations["held_out"] = np.nanmean(drawn.held_out, axis=0)
    return Intervals(
        pd.DataFrame(correlations, components(model.n_components_)),
        _loadings(study, scores, loading_bounds(drawn, tail, study.n_groups)),
        confidence,
        count,
        len(study.rows),
        study.n_groups,
        study.description(),
    )


def _loadings(study: Study, scores: list[Array], bounds: Array) -> dict[str, pd.DataFrame]:
    edges = np.cumsum([own.shape[1] for own in study.residuals.values()])
    tables, by_view = {}, np.split(bounds, edges[:-1], axis=1)
    for (view, rows), own, (lower, upper) in zip(
        study.residuals.items(), scores, by_view, strict=True
    ):
        estimate = correlations_between(rows, own)
        values = np.array([estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)])
        values[:, ~rows.any(axis=0)] = np.nan
        names = study.design.corpus.views[view].columns or range(rows.shape[1])
        index = pd.MultiIndex.from_product(
            [components(own.shape[1]), list(names)], names=["component", "column"]
        )
        tables[view] = pd.DataFrame(values.T.reshape(-1, 3), index, ["estimate", "lower", "upper"])
    return tables


def _refit(study: Study) -> tuple[Refit, list[Array]]:
    """How a draw is solved, and the rows in the form that every draw shares."""
    model, views = study.model, study.residuals
    if isinstance(model, SparseCCA):
        bounds = [model.penalty_[view] * np.sqrt(own.shape[1]) for view, own in views.items()]
        scaled = [own * scaling_of(own, model.scale_[view]) for view, own in views.items()]
        return SparseRefit(bounds), scaled
    if isinstance(model, KernelCCA):
        objective, scales = study.settings[0], dict.fromkeys(views, False)
        views = {view: _kernel_features(study, view) for view in views}
    else:
        objective, chosen = study.settings, getattr(model, "scale_", dict.fromkeys(views, True))
        scales = {
            v: replace(own, scale=chosen[v]).scales[0] for v, own in objective.requests.items()
        }
    shrinkages = getattr(model, "shrinkage_", dict.fromkeys(views, 0))
    _refuse_forced(study, [model.ranks_[view] for view in views if not shrinkages[view]])
    axes = [principal_coordinates(own, scaling_of(own, scales[v])) for v, own in views.items()]
    settings = [Setting.fixed(False, shrinkages[view]) for view in views]
    return RidgeRefit(settings, objective.criterion), axes


def _kernel_features(study: Study, view: str) -> Array:
    scaling, columns = study.model.maps_[view].steps[:2]
    study.require_room(columns.width * len(study.design.views))
    features = Nystroem.fit(scaling, columns.kernel, columns.landmarks)
    return centred(apply(features, study.rows.values[view]))


def _refuse_forced(study: Study, unshrunk_ranks: list[int]) -> None:
    for first, second in combinations(unshrunk_ranks, 2):
        if first + second + study.confounds.shape[1] > _SURELY_DRAWN * len(study.rows):
            raise InputError(
                f"a draw has too few different rows for views of ranks {first:,} and {second:,}, "
                "so without shrinkage it would correlate perfectly; use RidgeCCA"
            )
