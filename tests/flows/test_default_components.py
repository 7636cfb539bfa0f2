"""A job without a number of components gets "auto", unless its registry began with two."""

import pytest

import mvdist
from mvdist_flows.schema import Job
from mvdist_flows.steps import _estimator
from tests.support.retraining import Site, batch


def components_of(site, **job):
    return _estimator(Job(corpus=site.corpus, registry=site.registry, **job)).n_components


def test_a_new_registry_gets_auto(tmp_path):
    assert components_of(Site(tmp_path)) == "auto"
    assert components_of(Site(tmp_path), params={"n_components": 4}) == 4


@pytest.mark.parametrize("first", [2, "auto"])
def test_a_registry_goes_on_as_it_began(tmp_path, first):
    site = Site(tmp_path, mvdist.CCA(first))
    site.add(batch(0, 200))
    site.run()
    assert components_of(site) == first
