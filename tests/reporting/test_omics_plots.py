"""The plots of selected columns show the model's numbers, and their names do not overlap."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import mvdist
from mvdist import InputError, plots

RNG = np.random.default_rng(0)
FACTORS = RNG.normal(size=(90, 2))
CLASSES = np.where(FACTORS[:, 1] > 0, "high", "low")
UNITS = np.geomspace(1, 1000, 12)
VIEWS = {
    view: pd.DataFrame(
        UNITS * (np.repeat(FACTORS * [2, 1.2], 6, axis=1) + RNG.normal(size=(90, 12))),
        columns=[f"{view} column {number}" for number in range(12)],
    )
    for view in "abc"
}
JOINED = pd.concat(VIEWS.values(), axis=1)


@pytest.fixture(scope="module")
def model():
    return mvdist.SparseCCA(2, keep=3, scale=True).fit(VIEWS)


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(artists):
    return [artist.get_text() for artist in artists]


def selected(model):
    return set(np.ravel(list(model.selected_.values())))


def test_variance_explained_has_a_cell_for_each_view_and_component(model, ax):
    plots.variance_explained(model, ax=ax)
    assert_allclose(ax.collections[0].get_array(), 100 * model.variance_explained().T)
    assert texts(ax.get_xticklabels()) == list(VIEWS)


def test_weights_are_those_selected_standardised_and_coloured_by_class(model, ax):
    plots.selected_weights(model, VIEWS, CLASSES, view="b", component=1, ax=ax)
    names = texts(ax.get_yticklabels())
    assert names == model.selected_["b"][1]
    weights = (model.weights_["b"][1] * VIEWS["b"].std())[names]
    assert_allclose([bar.get_width() for bar in ax.patches], weights / np.linalg.norm(weights))
    key = dict(zip(texts(ax.get_legend().texts), ax.get_legend().legend_handles, strict=True))
    assert ax.patches[0].get_facecolor()[:3] == pytest.approx(
        [int(key["high"].get_color()[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    )


def test_each_pair_of_views_has_a_panel(model, ax):
    panels = plots.pair_scores(model, VIEWS, component=1, ax=ax).child_axes
    scores = model.transform(VIEWS)
    for panel, (first, second) in zip(panels, combinations(VIEWS, 2), strict=True):
        expected = np.column_stack([scores[first][1], scores[second][1]])
        assert_allclose(np.sort(panel.collections[0].get_offsets(), 0), np.sort(expected, 0))
        figures = model.pair_correlations_.loc[first, second, 2]
        assert panel.get_title("left") == "r = {:.2f}, held out {:.2f}".format(*figures)


def test_the_heat_map_clusters_the_selected_columns_in_any_order_given(model, ax):
    reordered = {view: rows.iloc[:, ::-1] for view, rows in VIEWS.items()}
    cells = plots.heat_map(model, reordered, CLASSES, ax=ax).child_axes[2]
    names = texts(cells.get_yticklabels())
    assert set(names) == selected(model)
    standardised = ((JOINED - JOINED.mean()) / JOINED.std())[names].clip(-2.5, 2.5)
    assert_allclose(np.sort(cells.images[0].get_array()), np.sort(standardised.T))
    factors = [int(name.split()[-1]) // 6 for name in names]
    assert np.count_nonzero(np.diff(factors)) == 1


def test_the_network_links_columns_of_different_views_above_the_threshold(model, ax):
    plots.network(model, VIEWS, threshold=0.7, ax=ax)
    assert set(texts(ax.texts)) == selected(model)
    pairs = [(a, b) for a, b in combinations(selected(model), 2) if a[0] != b[0]]
    assert len(ax.patches) == sum(abs(JOINED[a].corr(JOINED[b])) >= 0.7 for a, b in pairs) > 0


def test_a_confound_makes_no_link(ax):
    site = np.arange(90)[:, None] % 2
    views = {
        view: 9 * site + np.random.default_rng(ord(view)).normal(size=(90, 3)) for view in "ab"
    }
    views["site"] = site
    model = mvdist.CCA(1, confounds="site").fit(views)
    assert not plots.network(model, views, threshold=0.5, ax=ax).patches


@pytest.mark.parametrize("inches", [3, 8])
def test_the_names_of_the_circle_never_overlap(model, inches):
    figure = Figure((1.5 * inches, inches), layout="constrained")
    ax = plots.correlation_circle(model, n=6, ax=figure.subplots())
    FigureCanvasAgg(figure).draw()
    # An annotation's own extent includes its line.
    boxes = [Text.get_window_extent(name) for name in ax.texts]
    assert len(boxes) == 18
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_kernel_model_has_a_heat_map_but_no_weights(ax):
    model = mvdist.KernelCCA(1, n_landmarks=20, gamma=0.1, scale=True, shrinkage=0.1).fit(VIEWS)
    assert len(plots.heat_map(model, VIEWS, n=2, ax=ax).child_axes[2].get_yticks()) == 6
    with pytest.raises(InputError, match="top_loadings"):
        plots.selected_weights(model, ax=ax)
