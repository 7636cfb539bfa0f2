"""Both clustering methods, by default, on rows with outliers and on word counts."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import mvdist
from mvdist import CCAClustering, MultiviewSpectralClustering, MvdistWarning
from mvdist.methods.clustering import outliers

TRUTH = np.arange(300) % 3


def planted(truth=TRUTH, apart=(6, 6, 6)):
    rng = np.random.default_rng(0)
    return [np.diag(apart)[truth] + rng.normal(size=(len(truth), 3)) for _ in "xy"]


def spoilt(kind):
    """Planted views, and how many of their first rows are outliers."""
    x, y = planted()
    if kind == "cell":
        x[0, 1] = -9999
    elif kind == "scattered":
        sizes = np.geomspace(100, 1e6, 6)[:, None]
        x[:6], y[:6] = np.random.default_rng(1).normal(size=(2, 6, 3)) * sizes
    else:
        x[0], y[0] = kind * x[0], kind * y[0]
    return [x, y], 6 if kind == "scattered" else 1


# The largest outlier leaves the first fit only one direction.
@pytest.mark.filterwarnings("ignore:kept 1 of the 2")
@pytest.mark.parametrize("kind", [20, 1e9, "cell", "scattered"])
def test_outliers_take_no_cluster(kind):
    views, count = spoilt(kind)
    with pytest.warns(MvdistWarning, match=f"left out {count} of 300 rows, which lie far"):
        model = CCAClustering(3, shrinkage=0.1, scale=True).fit(views)
    assert sorted(model.outliers_) == list(range(count))
    assert model.n_rows_left_out_ == count
    for fitted in (model, MultiviewSpectralClustering(3).fit(views)):
        assert adjusted_rand_score(TRUTH[count:], fitted.predict(views)[count:]) == 1


@pytest.mark.parametrize("spoilt_views", [1, 2])
def test_like_outliers_among_few_rows_take_no_cluster(spoilt_views):
    views = planted(TRUTH[:60])
    for view in views[:spoilt_views]:
        view[:4] += [0, 200, -100]
    with pytest.warns(MvdistWarning, match="left out 4 of 60 rows"):
        model = CCAClustering(3, shrinkage=0.1, scale=True).fit(views)
    assert adjusted_rand_score(TRUTH[4:60], model.predict(views)[4:]) == 1


def test_four_far_rows_of_sixteen_are_a_cluster():
    truth = (np.arange(16) < 4).astype(int)
    model = CCAClustering(2, shrinkage=0.1, scale=True).fit(planted(truth, (0, 200, 0)))
    assert sorted(model.cluster_shares_) == [0.25, 0.75]


def test_an_outlier_outside_the_sample_is_found(monkeypatch, tmp_path):
    monkeypatch.setattr(outliers, "_SAMPLE_ROWS", 40)
    views, _ = spoilt(100)
    with pytest.warns(MvdistWarning, match="left out 1 of"):
        CCAClustering(3).fit(mvdist.as_corpus(views, block_rows=70)).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.outliers_ == [0]
    assert adjusted_rand_score(TRUTH[1:], model.predict(views)[1:]) == 1


def test_a_small_far_cluster_is_kept():
    truth = np.r_[[2] * 6, np.arange(1000) % 2]
    views = planted(truth, (6, 6, 60))
    with pytest.warns(MvdistWarning, match="holds only 6 of 1,006 rows"):
        model = CCAClustering(3, shrinkage=0.1, scale=True).fit(views)
    assert model.outliers_ == []
    assert adjusted_rand_score(truth, model.predict(views)) == 1


def texts(n_rows=150, n_words=300):
    """Word counts on three topics, in texts whose lengths differ a hundredfold."""
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 3
    lengths = 8 + np.minimum(rng.lognormal(1, 2, size=(n_rows, 1)), 800)
    topics = rng.dirichlet(np.full(n_words, 0.1), size=(2, 3))
    return [rng.poisson(lengths * of_view[truth]) for of_view in topics], truth


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [CCAClustering(shrinkage=0.9, scale="view"), MultiviewSpectralClustering()]
)
def test_word_counts_are_weighted(model, container):
    views, truth = texts()
    assert adjusted_rand_score(truth, model.fit_predict(list(map(container, views)))) > 0.95
    assert model.preprocessing_.names() == dict.fromkeys(model.views_, "log1p+tfidf")


def test_only_word_counts_are_weighted(passes):
    (words, _), _ = texts(60)
    views = {"words": words, "weighted": words / 3, "signed": -words, "dense": words + 1}
    model = mvdist.GCCA(1, shrinkage=0.9, scale="view", route="covariance", preprocess="auto")
    assert model.fit(views).preprocessing_.names() == {"words": "log1p+tfidf"}
    passes.clear()
    assert not hasattr(model.fit([words / 3, -words]), "preprocessing_")
    assert len(passes) == 1
