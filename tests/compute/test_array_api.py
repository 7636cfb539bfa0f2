"""The block kernels follow the array API standard, so they run where the arrays are."""

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import pairwise_kernels

from mvdist.compute.products import centred_products
from mvdist.compute.shifted_rows import Precision
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.maps import Projection, Rescale
from mvdist.features.nystroem import Nystroem
from tests.support.views import linked_views

X, Y = linked_views(200)


def elsewhere(values):
    """On a pretend device, whose arrays refuse to mix with the host's or to become NumPy's."""
    return strict.asarray(values, device=strict.Device("device1"))


def fetched(values):
    return np.from_dlpack(values.to_device(strict.Device("CPU_DEVICE")))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_block_moments_run_on_another_device(precision):
    parts = [(X + 100).astype("f4"), Y]
    moments = centred_products(list(map(elsewhere, parts)), precision=Precision(precision))
    mean, scatter = fetched(moments.mean), fetched(moments.scatter)
    assert_allclose(mean, np.hstack(parts).mean(axis=0), atol=1e-6)
    assert_allclose(scatter / 199, np.cov(np.hstack(parts).T), atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "polynomial", "cosine", "linear"])
def test_nystroem_features_run_on_another_device(name):
    scaling, kernel = Rescale(np.zeros(6), np.ones(6)), Kernel(name, gamma=0.1)
    whitening = Nystroem.fit(scaling, kernel, X[:5]).whitening
    moved = Nystroem(
        Rescale(elsewhere(scaling.shift), elsewhere(scaling.factors)),
        KernelColumns(kernel, elsewhere(X[:5])),
        Projection(elsewhere(whitening.mean), elsewhere(whitening.weights)),
    )
    columns = pairwise_kernels(X, X[:5], name, filter_params=True, gamma=0.1)
    assert_allclose(fetched(moved(elsewhere(X))), whitening(columns), atol=1e-9)
