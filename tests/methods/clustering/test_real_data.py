"""The accuracy of default clusterings of real files."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import mvdist
from mvdist import CCAClustering, MultiviewSpectralClustering

pytestmark = pytest.mark.slow


def accuracy(model, files, classes):
    counts = contingency_matrix(classes, model.fit_predict(mvdist.open_files(files)).compute())
    return counts[linear_sum_assignment(-counts)].sum() / len(classes)


@pytest.mark.parametrize(
    ("name", "model", "least"),
    [
        ("three_sources", MultiviewSpectralClustering(6), 0.67),
        ("bbcsport", MultiviewSpectralClustering(5), 0.9),
        # Near what "auto" chooses, without its search.
        ("bbcsport", CCAClustering(5, shrinkage=0.9, scale="view"), 0.8),
    ],
)
def test_news_articles_fall_into_their_topics(shared, name, model, least):
    path = shared / "data" / name / f"{name}.npz"
    with np.load(path) as file:
        files, classes = {view: f"{path}#{view}" for view in file if view != "y"}, file["y"]
    assert accuracy(model, files, classes) >= least


def test_multiple_features_fall_into_their_digits(shared):
    files = {path.name[-3:]: path for path in sorted(shared.glob("data/mfeat/mfeat-*"))}
    assert accuracy(MultiviewSpectralClustering(10), files, np.arange(2000) // 200) >= 0.95
