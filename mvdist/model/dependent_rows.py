"""Fit any shared-space method to rows whose folds depend on each other, with valid figures.

Near copies need no more than to share a fold. Regressed batches tie every fold to the others, and
so do the borders and the slow drift of a series. A method that cross-validates is then fitted again
to rows without those ties, so no method needs code of its own for them.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.design.batches import RegressedBatches
from mvdist.design.separating import AddBatches, SeparateStretches, StretchSums
from mvdist.design.stretches import Stretches
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, quietly
from mvdist.features.maps import Chain, Confounding, FeatureMap, Projection
from mvdist.model.embedding import Embedding

_BATCHES = "regressed batches"
_MORE_WOULD_HOLD = "more_would_hold"
# Details that are figures of the folds, with a last axis of components.
_OF_FOLDS = ("cv_pair_correlations", "cv_r2")


def fit_with_valid_folds(
    fit: Callable[[PassRunner, int | None], Embedding], passes: PassRunner, takes_confounds: bool
) -> Embedding:
    """Return the fit, with `cv_correlations` that hold under the design, or with none.

    `fit` takes the rows, and a number of components to use in place of "auto", or None.

    With regressed batches, the weights and settings too come from the fit that has them as
    confounds. The model does not ask new rows for them.
    """
    design, stretches = passes.design, passes.design.short_stretches
    if stretches and design.separates:
        return fit(_separated(passes, stretches), None)
    embedding, given = fit(passes, None), passes
    if embedding.cv_correlations is None:
        return embedding
    if design.batches:
        if not (takes_confounds and passes.source.keeps_rows):
            return _with_figures_of(None, embedding)
        passes = _with_batches(passes, design.batches)
        with quietly():
            embedding = _without_batches(fit(passes, None), given)
    if not stretches:
        return embedding
    # The stretches' trends change with every append, after which all rows would be read again.
    if passes.grows:
        return _with_figures_of(None, embedding)
    try:
        with quietly():
            validated = fit(_separated(passes, stretches), None)
    except InputError:
        # The same settings have just been fitted, so too few rows are left.
        return _with_figures_of(None, embedding)
    # The other components seemed to hold only because the folds depended on each other.
    if validated.n_components < embedding.n_components:
        with quietly():
            embedding = fit(passes, validated.n_components)
        embedding = _without_batches(embedding, given) if design.batches else embedding
    return _with_figures_of(validated, embedding)


def _with_batches(passes: PassRunner, batches: RegressedBatches) -> PassRunner:
    name = passes.confounds or _BATCHES
    spec = ViewSpec(passes.all_widths.get(name, 0) + batches.rank, "float64")
    changed = passes.changed(AddBatches(batches, name), {**passes.all_views, name: spec})
    return replace(changed, confounds=name)


def _without_batches(embedding: Embedding, given: PassRunner) -> Embedding:
    """Return the embedding that asks new rows only for the confounds that were `given`."""
    if not (given.confounds and embedding.confounding):
        return replace(embedding, confounding=None)
    width = given.all_widths[given.confounds]
    assert given.design.batches
    zeros_added = Projection(np.zeros(width), np.eye(width, width + given.design.batches.rank))

    def narrowed(parts: Mapping[str, FeatureMap]) -> dict[str, FeatureMap]:
        return {
            view: Projection(part.mean[:width], part.weights[:width])
            if isinstance(part, Projection)
            else Chain((zeros_added, part))
            for view, part in parts.items()
        }

    parts = narrowed(embedding.confounding.maps), narrowed(embedding.confounding.column_maps)
    return replace(embedding, confounding=Confounding(given.confounds, *parts))


def _separated(passes: PassRunner, stretches: Stretches) -> PassRunner:
    # Taking out a trend would make a sparse view dense.
    centred = {view: spec for view, spec in passes.all_views.items() if not spec.sparse}
    widths = {view: spec.width for view, spec in centred.items()}
    sums = passes.run(StretchSums(stretches, widths), "Trends")
    views = {view: replace(spec, dtype="float64") for view, spec in centred.items()}
    return passes.changed(SeparateStretches.of(stretches, sums), {**passes.all_views, **views})


def _with_figures_of(validated: Embedding | None, embedding: Embedding) -> Embedding:
    """Return the embedding with the cross-validated figures of another fit, or with none."""
    details = {
        name: value
        for name, value in embedding.details.items()
        if name not in (*_OF_FOLDS, _MORE_WOULD_HOLD)
    }
    if validated is None or validated.cv_correlations is None:
        return replace(embedding, cv_correlations=None, details=details)

    def by_component(values: Array) -> Array:
        lacking = np.full((*values.shape[:-1], embedding.n_components), np.nan)
        return np.concatenate([values, lacking], axis=-1)[..., : embedding.n_components]

    if _MORE_WOULD_HOLD in validated.details:
        details[_MORE_WOULD_HOLD] = validated.details[_MORE_WOULD_HOLD]
    for name in validated.details.keys() & _OF_FOLDS:
        details[name] = by_component(validated.details[name])
    correlations = by_component(validated.cv_correlations)
    return replace(embedding, cv_correlations=correlations, details=details)
