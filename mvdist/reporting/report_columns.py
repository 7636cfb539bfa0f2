"""The report's pictures and tables of the columns: loadings, weights, variance and clusters."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError
from mvdist.inference.finding import Finding
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.interpreting import largest
from mvdist.model.review.private import private_components
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting import plot_heat_map, plot_network
from mvdist.reporting.pictures import Picture, picture
from mvdist.reporting.plot_loadings import CIRCLE_SIZE, loading_circle
from mvdist.reporting.plot_weights import share_grid, weight_bars, weight_table
from mvdist.reporting.selected_columns import selected_columns

DETAILED_VIEWS, _DETAILED_COMPONENTS = 6, 3
_TOP_LOADINGS, _MOST_WEIGHTS = 10, 25
_COLUMNS_IN_ALL, _COLUMNS_A_VIEW = 60, 15


def column_parts(model: SharedSpace, rows: RowsInMemory, finding: Finding) -> dict[str, Any]:
    """Return the template's parts on the components that hold, by the fit's own loadings if any."""
    given = None if model.fitted_.structure else rows
    if given is not None and len(given) < 3:
        return {}
    loadings = dict(list(model.loadings(given).items())[:DETAILED_VIEWS])
    holds = _detailed_components(model, finding)
    shown, details, has = list(holds), [], model.fitted_.has_components()
    for number in shown:
        by_view = [
            (view, largest(table[number], _TOP_LOADINGS), _weight_bars(model, rows, view, number))
            for view, table in loadings.items()
            # A classifier's space also has its labels as a view.
            if (view in rows.views or finding.accuracy is None) and has[view][number]
        ]
        details.append((number, holds[number], by_view))
    circle = None
    if model.n_components_ > 1:
        # A private component would put the other views' columns on a line.
        drawn = sorted(shown, key=lambda number: holds[number] is None)
        axes = (drawn[0], drawn[1]) if len(drawn) > 1 else (0, max(1, drawn[0]))
        caption = "The correlation circle: columns that point the same way go together"
        circle = picture(partial(loading_circle, loadings, axes, 6), caption, *CIRCLE_SIZE[::-1])
    shares = _shares(model, given)
    draw = partial(share_grid, shares["variance explained"].T)
    caption = "The share of each view's variance that each component explains"
    return {
        "details": details,
        "circle": circle,
        "shares": shares,
        "share_grid": picture(draw, caption, 1.3 + 0.26 * min(len(shares), 25)),
        "selection": _clusters_and_network(model, rows, shown),
        "of_training": given is None,
    }


def _detailed_components(model: SharedSpace, finding: Finding) -> dict[int, bool | None]:
    """Return the components to show, and whether each holds, or None if that was not judged."""
    if finding.components is None:
        return dict.fromkeys(range(min(model.n_components_, _DETAILED_COMPONENTS)))
    holding = np.flatnonzero(finding.components["holds"])[:_DETAILED_COMPONENTS].tolist()
    private = [number - 1 for number in private_components(model.fitted_)][:_DETAILED_COMPONENTS]
    shown: dict[int, bool | None] = dict.fromkeys(private) | dict.fromkeys(holding, True)
    return dict(sorted(shown.items())) or {0: False}


def _shares(model: SharedSpace, rows: RowsInMemory | None) -> pd.DataFrame:
    """Return a row for each component, of each view's variance explained and any redundancy."""
    tables = {"variance explained": model.variance_explained(rows).T}
    # Some fits keep no cross-loadings.
    with suppress(InputError):
        tables["redundancy"] = model.redundancy(rows).T
    return pd.concat(tables, axis=1).rename(index=lambda component: component + 1)


def _weight_bars(
    model: SharedSpace, rows: RowsInMemory, view: str, component: int
) -> Picture | None:
    """Return the picture of a view's weights, if the method selects some of its columns."""
    selected = getattr(model, "selected_", {}).get(view)
    if not (selected and view in rows.views and len(selected[component]) < rows.views[view].width):
        return None
    table = weight_table(model, rows, view, component)
    draw = partial(weight_bars, table, view, component, _MOST_WEIGHTS, rows)
    caption = f"The columns of {view} that component {component + 1} selects"
    return picture(draw, caption, 1 + 0.19 * max(5, min(len(table), _MOST_WEIGHTS)))


def _clusters_and_network(
    model: SharedSpace, rows: RowsInMemory, components: list[int]
) -> list[Picture]:
    """Return the heat map and the network of these components' columns, as far as rows allow."""
    n, pictures = min(_COLUMNS_A_VIEW, max(2, _COLUMNS_IN_ALL // len(model.maps_))), []
    with suppress(InputError):
        some = sample_rows(rows, list(rows.views), plot_heat_map.MOST_ROWS)
        table = selected_columns(model, some, components, n)
        width, height = plot_heat_map.map_size(table)
        caption = "The leading columns of each view, clustered. Each thin stripe is one row"
        pictures.append(
            picture(partial(plot_heat_map.clustered_map, table, some), caption, height, width)
        )
        width, height = plot_network.SIZE
        caption = "Their strongest correlations across views, on the same rows. They are not tested"
        pictures.append(
            picture(partial(plot_network.column_network, table, None), caption, height, width)
        )
    return pictures
