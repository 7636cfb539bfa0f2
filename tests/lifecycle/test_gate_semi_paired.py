"""The gate where few rows, or none, have every view."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mvdist
from mvdist.data.block import Block
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.lifecycle.survey import SampleByPresence
from tests.support.retraining import Site, batch, scrambled

pytestmark = pytest.mark.filterwarnings("ignore::mvdist.errors.MvdistWarning")


def chain(start, n_rows):
    """Every row has y, and either x or z."""
    views = batch(start, n_rows)
    return {"x": views["x"][::2], "y": views["y"], "z": views["x"][1::2]}


def apart(views, n_paired):
    x, y = views["x"], views["y"]
    return {"x": x[: (len(x) + n_paired) // 2], "y": y[(len(x) - n_paired) // 2 :]}


def test_each_pair_of_views_is_judged_on_the_rows_that_have_it(tmp_path):
    site = Site(tmp_path, mvdist.SemiCCA(2))
    site.add(chain(0, 1500), block_rows=1500)
    site.run()
    bad = site.add(scrambled(chain(2000, 100)))
    site.add(chain(3000, 100))
    report = site.run()
    assert ([segment.name for segment in report.held], report.unchecked) == ([bad], False)
    assert report.record["comparison"]["n_rows"] == report.record["n_held_out_rows"]
    assert report.record["movement"]["agreement"][0] > 0.99


def test_with_few_pairs_sizes_are_judged_and_the_rest_is_called_unchecked(tmp_path):
    site = Site(tmp_path, mvdist.CCA(2))
    site.add(apart(batch(0, 1000), 40))
    site.run()
    bad = site.add({"y": batch(2000, 30)["y"] * 100})
    paired, unpaired = site.add(batch(3000, 10)), site.add({"y": batch(4000, 30)["y"]})
    report = site.run()
    assert [segment.name for segment in report.held] == [bad]
    assert report.unchecked
    assert paired[:8] in report.notes[0]
    assert f"fitted to {site.model().n_rows_} rows" in report.details()[0]

    def passed():
        return GateDecisions.read(mvdist.open_corpus(site.corpus).root).passed & {paired, unpaired}

    assert passed() == {unpaired}
    mvdist.accept_segment(site.corpus, paired[:8])
    assert passed() == {paired, unpaired}


def test_a_model_of_classes_is_compared_without_any_pair(tmp_path):
    site = Site(tmp_path, mvdist.ClusterCCA(1))

    def add(start, factor=1):
        views = batch(start, 800)
        labels = (views["x"][0] > 0).astype(int)
        for view, rows in apart(views, 0).items():
            name = site.add({view: rows * (factor if view == "y" else 1)}, y=labels[rows.index])
        return name

    add(0)
    site.run()
    bad = add(1000, 100)
    report = site.run()
    assert ([segment.name for segment in report.held], report.unchecked) == ([bad], False)
    assert report.record["comparison"]["current"] > 0.2


def test_rows_without_their_confounds_are_not_taken_for_checked(tmp_path):
    def confounded(start, n_rows):
        views = batch(start, n_rows)
        age = np.random.default_rng(start + 1).normal(size=n_rows)
        return views | {"age": views["x"][[]].assign(age=age)[: n_rows * 3 // 4]}

    site = Site(tmp_path, mvdist.CCA(2, confounds="age"))
    site.add(confounded(0, 1000))
    site.run()
    bad = site.add(scrambled(confounded(2000, 100)))
    site.add(confounded(3000, 100))
    report = site.run()
    assert ([segment.name for segment in report.held], report.unchecked) == ([bad], False)
    site.add(scrambled(batch(4000, 100)))
    assert site.run().unchecked


def test_a_model_without_components_scores_zero_and_checks_no_pairing(tmp_path):
    site = Site(tmp_path, mvdist.BayesianCCA())
    site.add(scrambled(batch(0, 300)))
    site.run()
    assert site.model().n_components_ == 0
    site.add(batch(1000, 1500))
    report = site.run()
    assert (report.current, report.unchecked) == (2, True)
    assert report.record["comparison"]["current"] == 0

    mvdist.delete(site.corpus, range(1000, 2500))
    report = site.run()
    assert report.record["comparison"]["candidate"] == 0
    assert (report.record["held_out_correlations"], report.current) == ([], 3)


@pytest.mark.parametrize("block_rows", [7, 100])
def test_the_sample_keeps_rare_combinations_whatever_the_blocks(block_rows):
    kinds = np.random.default_rng(0).choice(3, 600, p=[0.02, 0.49, 0.49])
    present = {"x": kinds != 1, "y": kinds != 2}
    rows = Block(np.arange(600), dict.fromkeys("xy", np.ones((600, 1))), present)
    sampling = SampleByPresence(60, 2)
    whole = sampling.summarise(rows).rows
    parts = [sampling.summarise(block) for block in rows.slices(block_rows)]
    assert_array_equal(reduce(sampling.merge, parts[::-1]).rows.ids, whole.ids)
    assert (len(whole), whole.is_complete().sum()) == (60, (kinds == 0).sum())
