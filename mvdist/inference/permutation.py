"""A permutation test of how many of an estimator's components are real."""

from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.inputs import Views
from mvdist.engine.resamples import map_resamples, require_room_for_resamples
from mvdist.errors import InputError
from mvdist.inference.declared_test import candidates
from mvdist.inference.exchange import Layout, Residuals
from mvdist.inference.printed import Printed, components, leading_run
from mvdist.inference.resampled_rows import Study
from mvdist.inference.stepdown import combined_pvalues, steps
from mvdist.linalg.covariance import Array
from mvdist.model.parameters import positive_integer, seed_of

# With fewer, no p-value can reach 0.05.
_FEWEST_ARRANGEMENTS = 20
_FEW_GROUPS = 6


@dataclass(frozen=True, repr=False, eq=False)
class PermutationTest(Printed):
    """What `permutation_test` found.

    Attributes
    ----------
    pvalues : (components,) the k-th is for the hypothesis that the views share fewer than k
        dimensions. They never fall, and need no further correction.
    correlations : (components,) of the estimator on these rows
    cv_correlations : the same on held-out rows if it chose anything on them, or else None
    """

    pvalues: Array
    correlations: Array
    cv_correlations: Array | None
    n_permutations: int
    n_rows: int
    n_groups: int
    description: str

    def n_significant(self, level: float = 0.05) -> int:
        return leading_run(self.pvalues, level)

    def to_frame(self) -> pd.DataFrame:
        columns = {"correlation": self.correlations}
        if self.cv_correlations is not None:
            columns["held_out"] = self.cv_correlations
        return pd.DataFrame(columns | {"pvalue": self.pvalues}, components(len(self.pvalues)))

    def _parts(self) -> list[str | pd.DataFrame]:
        return [
            f"Permutation test of {self.description}; {self.n_permutations:,} permutations",
            f"Significant at the 5% level: {self.n_significant()} of {len(self.pvalues)} "
            "components",
            self.to_frame(),
        ]


def permutation_test(
    estimator: Any,
    views: Views,
    n_permutations: int = 999,
    confounds: Any = None,
    groups: Any = None,
    *,
    random_state: int = 0,
) -> PermutationTest:
    """Test each of the estimator's components, given the earlier ones.

    It follows the stepwise test of Winkler, Renaud, Smith and Nichols (2020), with the largest root
    for its statistic and Theil's residuals. A parameter that is "auto" is searched again under each
    permutation, on a short ladder. The rows are read once and held in memory.

    Parameters
    ----------
    estimator : `CCA`, `RidgeCCA`, `GCCA`, `RGCCA`, `KernelCCA` or `SparseCCA`, fitted or not. Only
        its parameters are used.
    views : as for `fit`
    n_permutations : the smallest p-value is 1 / (n_permutations + 1); at most 10,000,000
    confounds : an array, a DataFrame by id or the name of a view; by default the estimator's own
    groups : rows that are not independent, such as a family's; by default the corpus's own
    random_state : seeds the permutations
    """
    count = positive_integer("n_permutations", n_permutations)
    require_room_for_resamples("n_permutations", count)
    seed = seed_of(random_state) % 2**63
    study = Study.of(estimator, views, confounds, groups, seed)
    model = study.model
    return PermutationTest(
        stepwise_pvalues(study, model.n_components_, count, seed),
        model.correlations_,
        getattr(model, "cv_correlations_", None),
        count,
        len(study.rows),
        study.n_groups,
        study.description(),
    )


def stepwise_pvalues(study: Study, n_components: int, n_permutations: int, seed: int) -> Array:
    residuals = Residuals.suiting(study.residuals.values(), study.confounds, study.groups)
    _require_arrangements(residuals.layout, study)
    # A component that leaves no two rows to exchange cannot be told from noise.
    count = min(n_components, len(residuals.layout) - 1)
    rounds: list[Array] = []
    for number, candidate in enumerate(candidates(study, residuals), 1):
        # Every round's statistics are kept, and combining them takes four copies more.
        require_room_for_resamples("n_permutations", n_permutations, 5 * 8 * count * number)
        for observed, null in steps(candidate, residuals.layout, count, seed):
            title = f"Permutations, round {len(rounds) + 1}"
            batches = map_resamples(null, n_permutations, null.batch_size, null.task_bytes, title)
            rounds.append(np.hstack([observed, *batches]))
    pvalues = combined_pvalues(np.reshape(rounds, (-1, count, 1 + n_permutations)))
    return np.pad(pvalues, (0, n_components - count), constant_values=1)


def _require_arrangements(layout: Layout, study: Study) -> None:
    if len(layout) and layout.log_arrangements >= log(_FEWEST_ARRANGEMENTS):
        return
    advice = "use fewer confounds" if study.design.confounds else "more rows are needed"
    if study.n_groups < min(len(study.rows), _FEW_GROUPS):
        advice = "a few large groups, such as sites, belong among the confounds, as indicators"
    raise InputError(
        f"{study.description()} has fewer than {_FEWEST_ARRANGEMENTS} different permutations, so "
        f"nothing could be significant; {advice}"
    )
