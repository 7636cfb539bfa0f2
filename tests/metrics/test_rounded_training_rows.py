"""Training rows that were rounded or rescaled have other hashes, but must not pass for new."""

import numpy as np
import pytest

import mvdist
from mvdist.inference.finding import find


def rows(shared, seed=0):
    rng = np.random.default_rng(seed)
    return list(rng.normal(size=(2, 200, 40)) + shared * rng.normal(size=(200, 1)))


@pytest.mark.parametrize("change", [lambda view: view.round(1), lambda view: 1.01 * view])
@pytest.mark.parametrize("method", [mvdist.RidgeCCA, mvdist.CCA])
def test_a_changed_part_of_the_training_rows_is_not_called_new(change, method):
    model = method(2).fit(rows(shared=0))
    assert mvdist.evaluate(model, [change(view[:150]) for view in rows(shared=0)]).seen is None


@pytest.mark.parametrize("shared", [0, 0.2, 1])
def test_new_rows_are_still_called_new(shared):
    model = mvdist.RidgeCCA(2).fit(rows(shared))
    assert mvdist.evaluate(model, [view[:150] for view in rows(shared, seed=1)]).seen == 0


def test_rows_that_correlate_better_than_a_sound_fit_did_are_new():
    model = mvdist.RidgeCCA(1).fit(rows(shared=0.5))
    assert mvdist.evaluate(model, rows(shared=3, seed=1)).seen == 0


@pytest.mark.parametrize("shared", [0, 3])
def test_new_rows_start_no_refits_of_a_sound_or_a_worthless_model(shared, passes):
    views = [view[:, : 5 if shared else 40] for view in rows(shared) + rows(shared, seed=1)]
    model = mvdist.CCA(1).fit(views[:2])
    passes.clear()
    assert mvdist.evaluate(model, views[2:]).seen == 0
    assert "Covariances" not in passes


def test_a_report_refits_for_a_rounded_part_but_not_for_new_rows():
    model = mvdist.CCA(1).fit(rows(shared=0))
    finding = find(model, [view[:150].round(3) for view in rows(shared=0)])
    assert finding.n_refits
    assert not finding.holds
    assert not find(model, [view[:150] for view in rows(shared=0, seed=1)]).n_refits
