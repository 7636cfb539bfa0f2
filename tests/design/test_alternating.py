"""Series whose rows alternate between high and low, and the rows that only look like one."""

import numpy as np
import pytest

import mvdist
from tests.support.dependent_rows import series, without_batch_means


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def design_of(views, **options):
    return getattr(mvdist.RidgeCCA(1, **options).fit(views), "design_", None)


def test_unrelated_series_that_alternate_do_not_validate(rng):
    models = [mvdist.RidgeCCA(1).fit(series(rng, 300, 10, rho=-0.9)) for _ in range(4)]
    # 0.9 ** 22 is a tenth.
    assert all(12 <= model.design_.series.dependence_length <= 30 for model in models)
    assert abs(np.mean([model.cv_correlations_[0] for model in models])) < 0.2


@pytest.mark.parametrize("n_classes", [2, 3, 4, 10])
@pytest.mark.parametrize("spread", [0.3, 3])
def test_classes_in_turn_do_not_alternate(rng, n_classes, spread):
    means = spread * rng.normal(size=(2, n_classes, 12))
    views = means[:, np.arange(240) % n_classes] + rng.normal(size=(2, 240, 12))
    assert design_of(list(views)) is None


def test_consecutive_batches_without_their_means_do_not_alternate(rng):
    batches, views = np.arange(120) // 4, list(rng.normal(size=(2, 120, 30)))
    assert design_of(without_batch_means(views, batches)).series is None
    with_batches = {"a": views[0], "b": views[1], "batch": np.eye(30)[batches]}
    assert design_of(with_batches, confounds="batch") is None
