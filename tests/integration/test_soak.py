"""Three weeks of the soak benchmark, on scikit-learn's digits."""

import pytest
from sklearn.datasets import load_digits

from tests.support.paths import ROOT


@pytest.mark.slow
def test_three_weeks_of_mishaps_end_with_the_right_rows_and_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from soak import Soak, halves

    soak = Soak(tmp_path, halves(load_digits().images / 16), n_first=1000, n_days=18)
    soak.play()
    assert soak.failures == []
    mishaps = ("late views", "rows deleted", "wild rows", "bad days", "kills", "moves")
    assert all(soak.counts[mishap] for mishap in mishaps)
    assert soak.counts["versions promoted"] > 15
