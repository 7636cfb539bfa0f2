import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvdist
from mvdist.inference.finding import find
from tests.support.dependent_rows import corrected, replicates, series

MODEL = mvdist.RidgeCCA(1, shrinkage=0.1, scale=True)


def ids_of(corpus):
    return np.concatenate([block.ids for block in corpus.local_blocks([])])


def test_a_series_is_held_out_in_stretches_that_outlast_appends_and_deletions(tmp_path):
    corpus, registry = tmp_path / "corpus", tmp_path / "registry"
    views = series(np.random.default_rng(0), 1010, 3, 0.8)
    mvdist.ingest(corpus, [view[:1000] for view in views])
    mvdist.retrain(MODEL, corpus, registry)
    mvdist.ingest(corpus, [view[1000:] for view in views])
    record = mvdist.retrain(MODEL, corpus, registry).record
    assert record["incremental"]
    assert record["n_rows_read"] == 10
    mvdist.delete(corpus, list(range(200)))
    held_out = mvdist.held_out_rows(corpus, registry=registry)
    assert_array_equal(ids_of(held_out), np.arange(900, 1000))


def test_the_first_answer_lasts_until_ordered_contradicts_it(tmp_path):
    views = series(np.random.default_rng(0), 600, 3)
    mvdist.retrain(MODEL, views, tmp_path, ordered=False)
    assert mvdist.retrain(MODEL, views, tmp_path).outcome == "unchanged"
    assert np.ptp(ids_of(mvdist.held_out_rows(views, registry=tmp_path))) > 400
    assert mvdist.retrain(MODEL, views, tmp_path, ordered=True).outcome == "promoted"
    assert_array_equal(ids_of(mvdist.held_out_rows(views, registry=tmp_path)), np.arange(540, 600))


@pytest.mark.parametrize("n_first", [200, 300])
def test_replicates_are_held_out_together_also_when_they_arrive_later(tmp_path, n_first):
    subjects = np.arange(300) % 150
    views = replicates(np.random.default_rng(0), subjects)
    mvdist.retrain(MODEL, [view[:n_first] for view in views], tmp_path)
    mvdist.retrain(MODEL, views, tmp_path)
    held_out = subjects[ids_of(mvdist.held_out_rows(views, registry=tmp_path))]
    assert set(np.bincount(held_out)) == {0, 2}


def test_a_retrained_model_remembers_that_the_order_means_nothing(tmp_path):
    views = series(np.random.default_rng(0), 700, 3)
    mvdist.retrain(MODEL, [view[:600] for view in views], tmp_path, ordered=False)
    mvdist.retrain(MODEL, views, tmp_path, tolerance=1)
    model = mvdist.load_model(tmp_path, 2)
    assert model.ordered_ is False
    assert "series" not in find(model, views).basis


def test_regressed_batches_do_not_flatter_a_retrained_model(tmp_path):
    views = corrected(np.random.default_rng(0), n_rows=600, width=60, n_batches=300)
    record = mvdist.retrain(MODEL, views, tmp_path).record
    assert record["held_out_correlations"][0] < 0.25
    assert mvdist.load_model(tmp_path).held_out_.correlations[0] < 0.25


def test_new_replicates_leave_the_summaries_of_other_segments(tmp_path):
    corpus, registry = tmp_path / "corpus", tmp_path / "registry"
    subjects = np.r_[np.arange(200).repeat(2), np.arange(200, 240), np.arange(200, 240)]
    views, n_read = replicates(np.random.default_rng(0), subjects, 30), []
    for rows in np.split(np.arange(480), [300, 400, 440]):
        mvdist.ingest(corpus, [view[rows] for view in views])
        record = mvdist.retrain(MODEL, corpus, registry).record
        n_read.append(record["n_rows_read"])
    # The last rows are replicates of the 40 before them, whose folds change.
    assert n_read[1] <= 100
    assert n_read[2] <= 40 < n_read[3] <= 80
    afresh = mvdist.retrain(MODEL, corpus, tmp_path / "afresh").record
    assert_allclose(record["correlations"], afresh["correlations"])
