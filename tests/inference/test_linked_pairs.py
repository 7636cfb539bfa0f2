"""Correlations, tests and findings count the pairs of views that a model links, and no others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mvdist
from mvdist import RGCCA
from mvdist.inference.finding import find

STAR = {"outcome": {"genes": 1, "proteins": 1}}


def related_blocks(width=4):
    """Two views that share a strong factor, and an outcome that is noise."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(120, 1))
    views = {name: 3 * factor + rng.normal(size=(120, width)) for name in ("genes", "proteins")}
    return views | {"outcome": rng.normal(size=(120, 2))}


@pytest.mark.parametrize("options", [{}, {"route": "rows"}, {"partial_rows": True}], ids=str)
def test_correlations_are_means_over_the_linked_pairs(options):
    views = related_blocks()
    model = RGCCA(1, connection=STAR, scale=True, **options).fit(views)
    assert model.linked_pairs_ == [("genes", "outcome"), ("proteins", "outcome")]
    matrix = np.corrcoef(np.hstack(list(model.transform(views).values())).T)
    assert_allclose(model.correlations_, matrix[2, :2].mean())
    assert_allclose(model.correlations(dict(reversed(views.items()))), model.correlations_)
    assert model.cv_correlations_[0] < 0.15
    del views["outcome"]
    assert_allclose(model.correlations(views), matrix[0, 1])


class Refitted(RGCCA):
    """A subclass declares no problem."""


@pytest.mark.parametrize("method", [RGCCA, Refitted])
def test_views_that_are_not_linked_are_no_finding(method):
    views = related_blocks()
    model = method(1, connection=STAR, shrinkage=1, scale=True).fit(views)
    finding = find(model, views)
    assert not finding.holds
    assert [pair[:2] for pair in finding.pairs.index] == model.linked_pairs_
    assert mvdist.permutation_test(model, views, 19).pvalues[0] > 0.05
    interval = mvdist.bootstrap(model, views, 9, confidence=0.8).correlations.loc[1]
    assert interval["held_out"] < 0.15


def test_a_factor_that_only_two_views_share_is_found_and_named():
    views = related_blocks()
    model = mvdist.GCCA(1, shrinkage=0.5, scale=True, partial_rows=True).fit(views)
    finding = find(model, views)
    strength = finding.pairs.loc[("genes", "proteins", 1), "held_out"]
    assert strength > 0.95
    assert finding.headline.endswith(f"a correlation of {strength:.2f} between genes and proteins.")
    assert [pair["holds"] for pair in finding.to_dict()["pairs"]] == [True, False, False]
    assert mvdist.permutation_test(model, views, 99).pvalues == [0.01]
