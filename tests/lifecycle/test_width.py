"""Under "auto" a registry keeps its number of components, unless more clearly gain."""

import numpy as np
import pandas as pd
import pytest

import mvdist
from tests.support.retraining import Site, segments_read


def batch(start, n_rows, correlations):
    """Column j of the two views has the correlation `correlations[j]`."""
    rng, ids = np.random.default_rng(start), pd.RangeIndex(start, start + n_rows, name="id")
    x, noise = rng.normal(size=(2, n_rows, len(correlations)))
    y = x * correlations + noise * np.sqrt(1 - np.square(correlations))
    return {"x": pd.DataFrame(x, ids), "y": pd.DataFrame(y, ids)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("correlations", "widths"),
    [([0.95, 0.95, 0.95, 0.15, 0], (3, 3)), ([0.7, 0.25, 0.25, 0.25, 0.25], (1, 5))],
    ids=["a faint gain", "a clear gain"],
)
def test_the_width_changes_only_for_a_clear_gain(tmp_path, correlations, widths):
    site = Site(tmp_path, mvdist.RidgeCCA("auto", shrinkage=0.1, scale=True))
    site.add(batch(0, 120, correlations))
    site.run()
    added = site.add(batch(1000, 4000, correlations), block_rows=4000)
    with segments_read() as read:
        report = site.run(tolerance=1)
    assert report.record["incremental"]
    assert set(read) == {added}
    assert (site.model(1).n_components_, site.model(2).n_components_) == widths
    assert site.model(2).n_components == "auto"
    assert not hasattr(site.model(2), "more_would_hold_")
    assert site.estimator.fit(mvdist.training_rows(site.corpus)).n_components_ > widths[0]
