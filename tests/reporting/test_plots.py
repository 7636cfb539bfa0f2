"""The plots draw the model's numbers and users' own text, on the axes that they are given."""

import io
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mvdist
from mvdist import InputError, plots
from tests.support.reports import CLASSES, NAMES, VIEWS, awkward_views, rows_of

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")
DATA, LABELS = awkward_views()


@pytest.fixture(scope="module")
def model():
    return mvdist.RidgeCCA(3, scale=True).fit(rows_of(DATA, slice(160)))


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.slow
def test_threads_draw_awkward_names_and_leave_pyplot_alone(model):
    calls = [
        lambda: plots.correlations(model),
        lambda: plots.shrinkage_path(model),
        lambda: plots.scores(model, DATA, LABELS),
        lambda: plots.top_loadings(model),
        lambda: plots.correlation_circle(model),
        lambda: plots.overlap(DATA),
        lambda: plots.variance_explained(model),
        lambda: plots.selected_weights(model, DATA, LABELS),
        lambda: plots.pair_scores(model, DATA, LABELS),
        lambda: plots.heat_map(model, DATA, LABELS),
        lambda: plots.network(model, DATA),
    ]

    def drawn(call):
        ax = call()
        # Read as mathtext, the names would be errors.
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
        return ax

    before = pyplot.get_fignums(), dict(dict.items(matplotlib.rcParams))
    with ThreadPoolExecutor(3) as pool:
        _, path, scores, bars, circle, *_ = pool.map(drawn, calls)
    assert (pyplot.get_fignums(), dict(dict.items(matplotlib.rcParams))) == before
    assert legend(path) == legend(circle) == VIEWS
    assert legend(scores) == sorted(CLASSES)
    assert set(NAMES[1:5]) < {text.get_text() for text in bars.get_yticklabels()}


def test_correlations_say_which_rows_they_are_of(model, ax):
    test = rows_of(DATA, slice(160, None))
    assert plots.correlations(model, test, ax=ax) is ax
    assert not pyplot.get_fignums()
    assert_allclose(ax.lines[0].get_ydata(), model.correlations_)
    held_out = np.hstack([line.get_ydata() for line in ax.lines[1:-1]])
    assert_allclose(held_out, model.correlations(test))
    assert legend(plots.correlations(model, ax=Figure().subplots())) == [
        "training",
        "held out",
    ]
    assert legend(plots.correlations(mvdist.CCA().fit(DATA), ax=ax)) == ["training", "held out"]


def test_scores_are_a_sample_that_blocks_do_not_change(model):
    points = [
        plots.scores(model, corpus, view=tuple(VIEWS), max_rows=50, ax=Figure().subplots())
        .collections[0]
        .get_offsets()
        for corpus in (DATA, mvdist.as_corpus(DATA, block_rows=70))
    ]
    assert_allclose(*points)
    every = np.column_stack([view_scores[0] for view_scores in model.transform(DATA).values()])
    assert np.isclose(points[0][:, None], every).all(axis=2).sum() == len(points[0]) == 50


def test_many_labels_share_a_colour_and_numbers_get_a_scale(model, ax):
    assert legend(plots.scores(model, DATA, np.arange(240) % 40, ax=ax))[-1] == "(other)"
    assert len(plots.scores(model, DATA, np.linspace(0, 1, 240), ax=ax).figure.axes) == 2


def test_loadings_are_drawn_by_size(model, ax):
    loadings = model.loadings(DATA)[VIEWS[1]]
    plots.top_loadings(model, DATA, view=VIEWS[1], component=1, n=3, ax=ax)
    top = loadings[1][loadings[1].abs().nlargest(3).index]
    assert_allclose([bar.get_width() for bar in ax.patches], top)
    assert [text.get_text() for text in ax.get_yticklabels()] == list(top.index)
    circle = plots.correlation_circle(model, DATA, components=(2, 0), ax=Figure().subplots())
    assert_allclose(np.sort(circle.collections[1].get_offsets(), 0), np.sort(loadings[[2, 0]], 0))


def test_the_overlap_of_a_stored_corpus_reads_no_row(tmp_path, passes):
    views = {"a": DATA[VIEWS[1]][:200], "b": DATA[VIEWS[1]][30:]}
    for rows, n_passes in ((views, 1), (mvdist.ingest(tmp_path, views), 0)):
        passes.clear()
        ax = plots.overlap(rows, ax=Figure().subplots())
        assert [bar.get_width() for bar in ax.patches] == [170, 40, 30]
        assert [text.get_text() for text in ax.get_yticklabels()] == ["a + b", "b only", "a only"]
        assert len(passes) == n_passes


def test_wrong_calls_say_what_is_wrong(model, ax):
    for call, message in [
        (lambda: plots.top_loadings(model, component=3, ax=ax), "numbered 0 to 2, got 3"),
        (lambda: plots.top_loadings(model, view="b & d", ax=ax), "did you mean 'b & c'"),
        (lambda: plots.scores(model, DATA, components=(0, 1, 2), ax=ax), "one for each axis"),
        (lambda: plots.shrinkage_path(mvdist.CCA().fit(DATA), ax=ax), "shrinkage='auto'"),
        (lambda: plots.correlations(DATA, ax=ax), "got a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
