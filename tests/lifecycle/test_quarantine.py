"""A held batch stays held, whatever later files do to its rows, until an operator decides."""

import pandas as pd
import pytest

import mvdist
from tests.support.assertions import assert_holds, contents
from tests.support.retraining import Site, batch, scrambled

SOUND, BAD = batch(0, 3000), scrambled(batch(5000, 100))
EVERYONE = pd.concat([SOUND["x"], BAD["x"]])
LATER_FILES = {
    "labels": {"views": {"x": EVERYONE}, "y": pd.Series("a", EVERYONE.index)},
    "groups": {"views": {"x": EVERYONE}, "groups": EVERYONE.index.to_series() // 2},
    "a new view": {"views": {"z": EVERYONE**2}},
    "new values of the sound view": {"views": {"x": EVERYONE * 1.001}, "replace": True},
    "labels for a few": {"views": {"x": BAD["x"][:2]}, "y": pd.Series("a", BAD["x"].index[:2])},
}


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, mvdist.GCCA(3))
    site.add(SOUND, block_rows=1500)
    site.run()
    return site


def ids_in_use(site):
    sides = (mvdist.training_rows(site.corpus), mvdist.held_out_rows(site.corpus))
    return {row_id for side in sides for row_id in contents(side)["x"].index}


@pytest.mark.parametrize("checked_first", [True, False])
@pytest.mark.parametrize("later", LATER_FILES)
def test_later_files_do_not_release_a_bad_batch(site, later, checked_first):
    site.add(BAD)
    if checked_first:
        site.run()
    site.add(**LATER_FILES[later], block_rows=1500)
    held_ids = {i for held in site.run().held for i in mvdist.held_ids(site.corpus, held.name)}
    assert held_ids == set(BAD["x"].index)
    assert ids_in_use(site) == set(range(3000))


def test_the_hold_keeps_its_name_and_is_decided_once(site):
    name = site.add(BAD)
    site.run()
    site.add(**LATER_FILES["labels"], block_rows=1500)
    mvdist.delete(site.corpus, [5000])
    mvdist.compact(site.corpus, 0)
    assert [(held.name, held.n_rows) for held in site.run().held] == [(name, 99)]
    mvdist.accept_segment(site.corpus, name)
    assert not site.run(tolerance=1).held
    assert len(ids_in_use(site)) == 3099


def test_dropping_it_removes_its_rows_where_they_have_moved(site):
    name = site.add(BAD)
    site.run()
    site.add(**LATER_FILES["labels for a few"])
    assert mvdist.drop_segment(site.corpus, name).n_deleted == 100
    assert_holds(site.corpus, x=SOUND["x"], y=SOUND["y"])


def test_mended_values_are_judged_afresh(site):
    site.add(BAD)
    site.run()
    site.add({"y": batch(5000, 100)["y"]}, replace=True)
    assert not site.run().needs_attention
    assert len(ids_in_use(site)) == 3100


def test_a_few_bad_new_rows_do_not_hide_among_rows_that_only_gain_labels(site):
    views = {view: pd.concat([SOUND[view], BAD[view]]) for view in "xy"}
    site.add(views, y=pd.Series("a", EVERYONE.index), block_rows=1500)
    (held,) = site.run().held
    result = mvdist.drop_segment(site.corpus, held.name)
    assert (result.n_deleted, result.n_restored) == (100, 3000)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("stored_before", [False, True])
def test_dropping_it_keeps_a_view_that_came_later(site, stored_before):
    late = batch(5000, 100)
    if stored_before:
        site.add({"x": late["x"][:50]})
        site.run()
    name = site.add({"x": late["x"] * 5}, y=pd.Series("wrong", late["x"].index), replace=True)
    assert [held.name for held in site.run().held] == [name]
    site.add({"y": late["y"][20:80]})
    result = mvdist.drop_segment(site.corpus, name)
    assert (result.n_deleted, result.n_restored) == ((20, 80) if stored_before else (40, 60))
    x = pd.concat([SOUND["x"], late["x"][: 50 * stored_before]])
    assert_holds(site.corpus, x=x, y=pd.concat([SOUND["y"], late["y"][20:80]]))
    assert "wrong" not in labels_in(site)
    assert not site.run().needs_attention


def labels_in(site):
    parts = mvdist.open_corpus(site.corpus).split(["x"], 1)
    blocks = (block for part in parts for block in part.read({}))
    return {label for block in blocks if block.labels is not None for label in block.labels}


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("bad", ["late", "new"])
def test_a_late_view_and_new_rows_in_one_batch_are_judged_apart(site, bad):
    rows = {"late": batch(5000, 100), "new": batch(6000, 100)}
    rows[bad] = scrambled(rows[bad])
    site.add({"x": rows["late"]["x"]})
    site.run()
    site.add({"x": rows["new"]["x"], "y": pd.concat([rows["late"]["y"], rows["new"]["y"]])})
    (held,) = site.run().held
    assert set(mvdist.held_ids(site.corpus, held.name)) == set(rows[bad]["x"].index)
