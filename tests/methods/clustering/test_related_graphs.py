"""Spectral clustering says so if the views have nothing in common, and only then."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles

from mvdist import MultiviewSpectralClustering, MvdistWarning


@pytest.mark.parametrize("graph", ["auto", "joint"])
def test_noise_and_wrongly_paired_digits_get_a_warning(graph):
    rng = np.random.default_rng(0)
    top, bottom = np.hsplit(load_digits().data[:300], 2)
    for views in (list(rng.normal(size=(3, 200, 10))), [top, rng.permutation(bottom)]):
        with pytest.warns(MvdistWarning, match="agree no more than by chance"):
            MultiviewSpectralClustering(3, graph=graph, preprocess=None).fit(views)


@pytest.mark.filterwarnings("error")
def test_rings_that_share_no_linear_correlation_get_none():
    """The views agree only in which ring a row is on."""
    rings = [make_circles(300, shuffle=False, noise=0.03, factor=0.4, random_state=0)[0]] * 2
    rng = np.random.default_rng(0)
    within_rings = np.r_[rng.permutation(150), 150 + rng.permutation(150)]
    order = rng.permutation(300)
    views = [rings[0][order], rings[1][within_rings][order]]
    clusters = MultiviewSpectralClustering(2).fit_predict(views)
    assert abs(np.corrcoef(clusters, order < 150)[0, 1]) == pytest.approx(1)
