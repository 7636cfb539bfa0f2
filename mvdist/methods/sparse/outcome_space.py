"""DIABLO's shared space, in which the outcome is one of the views."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mvdist.engine.runner import PassRunner
from mvdist.fitting.connections import link_weights
from mvdist.methods.sparse.target_fit import TargetSettings, fit_target
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import non_negative, per_view, true_or_false
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


def diablo_settings(model: Any, widths: Mapping[str, int], outcome: str) -> TargetSettings:
    """Check the parameters of `DIABLO` or its space, given the widths of the views and outcome."""
    views = [view for view in widths if view != outcome]
    if isinstance(model.design, Real):
        between = non_negative("design", model.design) * (1 - np.eye(len(views)))
    else:
        between = link_weights("design", model.design, views)
    links, positions = 1 - np.eye(len(widths)), [list(widths).index(view) for view in views]
    links[np.ix_(positions, positions)] = between
    keep = model.keep.tolist() if isinstance(model.keep, np.ndarray) else model.keep
    if isinstance(keep, Mapping):
        keep = {view: keep[view] for view in keep if view != outcome}
    keep = per_view("keep", keep, views, lambda _, value: value) | {outcome: None}
    scales = per_view("scale", model.scale, views, true_or_false) | {outcome: True}
    settings = TargetSettings.checked(model, widths, keep, scales, outcome, links)
    return replace(settings, n_classes=widths[outcome] if widths[outcome] > 1 else None)


class DIABLOSpace(SharedSpace):
    """The components of `DIABLO`, whose parameters it has, for the outcome in the view `target`.

    Tests, intervals and reports fit it to resamples. Only its pairs with the outcome count in them.
    """

    # What results call it: users never meet this class.
    method_name = "DIABLO"
    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        predicts_views=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: Any,
        *,
        target: str,
        keep: Any,
        design: Any,
        scale: Any,
        tol: float,
        max_iter: int,
        preprocess: Any,
        confounds: str | None,
        random_state: int,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.keep = keep
        self.design = design
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    @property
    def linked_pairs_(self) -> list[tuple[str, str]]:
        """Each view with the outcome. That views agree with each other says nothing of it."""
        return [pair for pair in super().linked_pairs_ if self.target in pair]

    def _settings(self, passes: PassRunner) -> TargetSettings:
        return diablo_settings(self, passes.widths, self.target)

    def _fit(self, passes: PassRunner, settings: TargetSettings) -> Embedding:
        return fit_target(passes, settings, settings.is_open, partial_rows=True).embedding
