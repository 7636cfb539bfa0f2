"""A row with a value far outside the usual range is set aside by id, and runs go on."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.datasets import load_digits

import mvdist
from mvdist.cli.main import commands
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.lifecycle.gate.wild_rows import RowLimit
from tests.support.assertions import contents
from tests.support.retraining import Site, batch


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.add(batch(0, 3000), block_rows=1500)
    site.run()
    return site


def with_wild_rows(views, *ids, value=-9999.0):
    for column, row_id in enumerate(ids):
        views["y"].loc[row_id, column] = value
    return views


def said_to_be_real(views, value):
    """A frame's codes are refused at once where no gate is in use."""
    views["y"].attrs["real"] = [value]
    return views


def held_ids(site):
    return [mvdist.held_ids(site.corpus, held.name) for held in mvdist.held_segments(site.corpus)]


def command(*words):
    result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_wild_rows_are_named_and_the_rest_of_the_batch_is_used(site):
    site.add(with_wild_rows(batch(4000), 4007, 4300))
    report = site.run()
    assert (report.outcome, held_ids(site)) == ("promoted", [[4007, 4300]])
    assert report.record["n_training_rows"] + report.record["n_held_out_rows"] == 3398
    ((advice, (drop, _)),) = report.remedies()
    assert "ids '4007', '4300'" in advice
    assert command("held", "ids", site.corpus, report.held[0].short_name) == "4007\n4300\n"

    site.add(batch(5000))
    assert site.run().outcome == "promoted"
    site.assert_as_from_scratch()
    assert "2 deleted" in command(*shlex.split(drop)[1:])
    assert not site.run().needs_attention


@pytest.mark.parametrize("value", [-9999.0, 1e30])
def test_the_first_run_sets_them_aside_too(tmp_path, value):
    site = Site(tmp_path)
    site.add(said_to_be_real(with_wild_rows(batch(0, 1000), 5, value=value), value))
    assert (site.run().outcome, held_ids(site)) == ("promoted", [[5]])
    site.assert_as_from_scratch()


def test_a_batch_of_wild_rows_is_held_whole(site):
    name = site.add(with_wild_rows(batch(4000, 5), 4000, 4001, 4002))
    assert [(held.name, held.n_rows) for held in site.run().held] == [(name, 5)]


@pytest.mark.filterwarnings("ignore:left out")
def test_dropping_a_wild_late_view_keeps_the_row(site):
    late = with_wild_rows(batch(4000), 4007)
    site.add({"x": late["x"]})
    site.run()
    site.add({"y": late["y"]})
    (held,) = site.run().held
    assert mvdist.drop_segment(site.corpus, held.name).n_restored == 1
    stored = contents(site.corpus)
    assert 4007 in stored["x"].index
    assert 4007 not in stored["y"].index
    assert not site.run().needs_attention


def test_a_wild_row_that_an_earlier_release_let_through_is_found(site):
    for file in Path(site.registry).rglob("limits.bin"):
        file.unlink()
    passed = site.add(with_wild_rows(batch(4000), 4007))
    GateDecisions.read(mvdist.open_corpus(site.corpus).root).record(
        passed, "passed", "checked by version 1"
    )
    site.add(batch(5000))
    assert (site.run().outcome, held_ids(site)) == ("promoted", [[4007]])


def test_no_remedy_promotes_a_model_that_an_accepted_row_damaged(site):
    site.add(with_wild_rows(batch(4000), *range(4000, 4006)))
    mvdist.accept_segment(site.corpus, site.run().held[0].name)
    rejected, again = site.run(), site.run()
    assert (rejected.outcome, rejected.held, again.unused) == ("rejected", [], (3, "rejected"))
    assert "promote" not in str([rejected.remedies(), again.remedies()]).replace(site.corpus, "")
    ((_, (delete,)),) = rejected.remedies()
    assert "6 deleted" in command(*shlex.split(delete)[1:])
    assert not site.run().needs_attention


def test_arrays_cannot_hold_a_row_so_the_run_names_it(tmp_path):
    mvdist.retrain(mvdist.RidgeCCA(3), batch(0, 2000), tmp_path)
    views = said_to_be_real(with_wild_rows(batch(0, 2000), *range(6)), -9999)
    report = mvdist.retrain(mvdist.RidgeCCA(3), views, tmp_path)
    assert (report.outcome, report.wild_ids) == ("rejected", list(range(6)))
    assert [commands for _, commands in report.remedies()] == [[]]


@pytest.mark.parametrize("form", [np.asarray, np.float16, sparse.csr_array])
def test_limits_pass_real_rows_and_catch_one_bad_cell(form):
    pixels = load_digits().data
    limit = RowLimit.of(form(pixels[:200]))
    pixels[np.arange(64) * 20, np.arange(64)] = -999
    assert np.flatnonzero(limit.exceeded_by(form(pixels))).tolist() == list(range(0, 1280, 20))


def test_a_rare_category_beside_small_numbers_is_not_wild():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"small": rng.normal(size=5000) / 1000, "rare": rng.random(5000) < 0.02})
    rows = table.to_numpy(float)
    assert not RowLimit.of(rows[:1000]).exceeded_by(rows).any()
