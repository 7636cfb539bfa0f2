"""The columns that a model selects, and their values on some rows, for the plots that show them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Positions, dense
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.features.maps import Projection
from mvdist.linalg.decompositions import lstsq
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.plot_parts import check_components


def chosen_components(model: SharedSpace, components: Any) -> list[int]:
    """Return the components that were asked for as a checked list; by default, the first two."""
    if components is None:
        return list(range(min(2, model.n_components_)))
    numbers = list(components) if isinstance(components, Sequence) and components else [components]
    check_components(model, *numbers)
    return numbers


def column_weights(model: SharedSpace, view: str) -> Array | None:
    """Return the weights (columns, components) of what a view selects, or None if not linear."""
    if not isinstance(model.maps_[view].steps[0], Projection):
        return None
    weights = np.array(model.weights_[view])
    # To take out the earlier scores, a component also has weights on the columns of those.
    names = pd.Index(model.views_[view].columns or range(len(weights)))
    for of_component, selected in zip(
        weights.T, getattr(model, "selected_", {}).get(view, ()), strict=False
    ):
        of_component[~names.isin(selected)] = 0
    return weights


def selected_columns(
    model: SharedSpace, rows: RowsInMemory, components: Sequence[int], n: int
) -> pd.DataFrame:
    """Return the standardised values of up to `n` columns of each view that the rows have.

    The components take turns to give their column of largest loading, among those that have a
    weight. The table has a column for each (view, name), by component and then loading, with NaN
    where a row lacks the value.
    """
    tables = {}
    for view, loadings in model.loadings(rows).items():
        signed = np.nan_to_num(loadings.to_numpy()[:, components])
        sizes = np.abs(signed)
        if (weights := column_weights(model, view)) is not None:
            sizes *= weights[:, components] != 0
        order = np.argsort(-sizes, axis=0, kind="stable")
        positions = pd.unique(order[np.take_along_axis(sizes, order, axis=0) > 0])[:n]
        owners = sizes[positions].argmax(axis=1)
        positions = positions[np.lexsort((-signed[positions, owners], owners))]
        table = column_values(model, rows, view, positions)
        tables[view] = (table - table.mean()) / table.std()
    return pd.concat(tables, axis=1)


def column_values(
    model: SharedSpace, rows: RowsInMemory, view: str, positions: Positions
) -> pd.DataFrame:
    """Return these of a view's fitted columns, after any preprocessing and less any confounds."""
    fitted, block, spec = model.fitted_, rows.block, model.views_[view]
    order = spec.order_of(rows.views[view], view)
    values = fitted.preprocessing_for(rows).values(view, block)
    values = dense(values[:, positions if order is None else order[positions]]).astype(np.float64)
    values[~block.present[view]] = np.nan
    if fitted.confounds:
        values[~block.present[fitted.confounds]] = np.nan
        confounds = np.column_stack([np.ones(len(block)), dense(block.values[fitted.confounds])])
        patterns, pattern_of_column = np.unique(~np.isnan(values.T), axis=0, return_inverse=True)
        for pattern, known in enumerate(patterns):
            if known.any():
                cells = np.ix_(known, pattern_of_column.ravel() == pattern)
                values[cells] -= confounds[known] @ lstsq(confounds[known], values[cells])
    return pd.DataFrame(
        values, columns=[spec.columns[at] if spec.columns else at for at in positions]
    )
