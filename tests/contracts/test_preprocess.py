"""Every method on tables takes `preprocess`, and applies it to every row that it ever sees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist.methods import CLASSIFIERS, METHODS, SHARED_SPACES
from tests.support import classifiers, shared_spaces

pytestmark = pytest.mark.filterwarnings("ignore:kept . of the")


def disguised(views, seed=0):
    """Compositions at wild depths, from which only a centred log-ratio recovers the views."""
    rng = np.random.default_rng(seed)
    return {
        view: pd.DataFrame(
            np.exp(np.c_[rows, -rows.sum(axis=1)] / 8 + 5 * rng.normal(size=(len(rows), 1)))
        ).add_prefix("part")
        for view, rows in views.items()
    }


def reordered(frames):
    return {view: frame.iloc[:, ::-1] for view, frame in frames.items()}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_tables_has_the_parameter(method):
    model = mvdist.make_estimator(method)
    assert ("preprocess" in model.get_params()) != model.tags.images


@pytest.mark.parametrize("method", SHARED_SPACES)
def test_a_shared_space_is_that_of_the_transformed_rows(method, tmp_path):
    views = {"a": shared_spaces.X, "b": shared_spaces.Y}
    model = shared_spaces.new(method).set_params(preprocess="clr")
    model.fit(disguised(views), shared_spaces.labels(method)).save(tmp_path / "model")
    scores = model.transform(disguised(views))
    assert abs(np.corrcoef(scores["a"][0], scores["b"][0])[0, 1]) > 0.4

    loaded, at_other_depths = mvdist.load_model(tmp_path / "model"), reordered(disguised(views, 1))
    assert_allclose(loaded.transform(at_other_depths)["a"], scores["a"], atol=1e-8)
    logs = np.log(disguised(views)["a"])
    expected = logs.sub(logs.mean(axis=1), axis=0).corrwith(scores["a"][0])
    assert_allclose(loaded.loadings(at_other_depths)["a"][0], expected, atol=1e-8)


@pytest.mark.parametrize("method", sorted(CLASSIFIERS.keys() - classifiers.NETWORKS))
def test_a_classifier_is_that_of_the_transformed_rows(method, tmp_path):
    views, labels = classifiers.rows(method)
    model = classifiers.new(method).set_params(preprocess="clr")
    model.fit(disguised(views), labels if model.uses_labels else None)
    model.save(tmp_path / "model")
    loaded, at_other_depths = mvdist.load_model(tmp_path / "model"), reordered(disguised(views, 1))
    assert loaded.score(at_other_depths, labels) > 0.85
    expected = model.decision_function(disguised(views))
    assert_allclose(loaded.decision_function(at_other_depths), expected, atol=1e-7)


@pytest.mark.parametrize("method", ["RidgeCCA", "SparseCCA", "SemiCCA", "KernelCCA"])
def test_wide_sparse_views_and_confounds_come_after_the_steps(method):
    rng = np.random.default_rng(0)
    factor, site = rng.normal(size=(60, 1)), np.arange(60)[:, None] % 2
    counts = [rng.poisson(np.exp((factor + site) * rng.normal(size=p) / 2)) for p in (90, 6)]
    views = {"a": sparse.csr_array(counts[0]), "b": counts[1], "site": site}
    logs = views | {"a": np.log1p(counts[0])}
    model = shared_spaces.new(method).set_params(n_components=1, confounds="site")
    expected = model.fit(logs, groups=np.arange(60)).transform(logs)["a"]
    model.set_params(preprocess={"a": "log1p"}).fit(views, groups=np.arange(60))
    assert_allclose(model.transform(views)["a"], expected, atol=1e-5)
