"""A retrain reads what is new, and gives what a fit from scratch would."""

import inspect
import shutil
from collections import Counter
from dataclasses import dataclass

import dask
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist
from mvdist.engine.cache import CacheEntry
from mvdist.features.maps import Projection
from mvdist.fitting import fold_moments
from mvdist.methods import SHARED_SPACES
from mvdist.reductions.moments import JointMoments
from tests.support.assertions import contents
from tests.support.dense import qr_correlations
from tests.support.retraining import Site, assert_same_scores, batch, segments_read

INCREMENTAL = {
    *("CCA", "RidgeCCA", "GCCA", "RGCCA", "KernelCCA", "SemiCCA", "SparseCCA"),
    *("ProbabilisticCCA", "BayesianCCA"),
}
lenient = pytest.mark.filterwarnings("ignore::mvdist.errors.MvdistWarning")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.first, site.second = site.add(batch(0, 1000)), site.add(batch(1000))
    return site


def landmarks(model):
    return model.maps_["x"].steps[1].landmarks


def test_an_append_is_all_that_is_read(site):
    assert site.run().outcome == "promoted"
    new = site.add(batch(2000, 250))
    with segments_read() as read:
        report = site.run()
    # Two views, once for the gate and once for the fit.
    assert Counter(read) == {new: 4}
    assert (report.outcome, report.current, report.record["incremental"]) == ("promoted", 2, True)
    site.assert_as_from_scratch()


def test_it_equals_a_dense_fit_to_the_training_rows(site):
    site.estimator = mvdist.CCA(3)
    site.run()
    site.add(batch(2000))
    site.run()
    rows = contents(mvdist.training_rows(site.corpus))
    assert 0.87 < len(rows["x"]) / 1800 < 0.93
    assert_allclose(site.model().correlations_, qr_correlations(rows["x"], rows["y"])[:3])


@pytest.mark.slow
@lenient
@pytest.mark.parametrize("method", SHARED_SPACES)
def test_every_method_can_be_retrained(tmp_path, method):
    site = Site(tmp_path, mvdist.make_estimator(method))
    if "n_landmarks" in site.estimator.get_params():
        site.estimator.set_params(n_landmarks=20)
    for start in (0, 300):
        views = batch(start, 300)
        new = site.add(views, y=np.digitize(views["x"][0], [-1, 1]))
        with segments_read() as read:
            report = site.run(tolerance=1)
    assert report.current == 2
    assert report.record["incremental"] or method not in INCREMENTAL
    if report.record["incremental"]:
        assert set(read) == {new}
    else:
        assert "refitted" in " ".join(report.notes)
        assert not {"changed.", "gone."} & set(" ".join(report.notes).split())
    if not report.record["kept_landmarks"]:
        site.assert_as_from_scratch()

    # Whatever else a model computes from its components must turn with them.
    model, turned = site.model(), site.model()
    signs = np.resize([-1.0, 1.0], model.n_components_)
    turned.restore(turned.fitted_.flipped(signs).state())
    assert_allclose(turned.transform(views)["y"], model.transform(views)["y"] * signs)
    for name, factor in {"predict": 1, "score_samples": 1, "posterior": signs}.items():
        if hasattr(model, name):
            takes_target = "target" in inspect.signature(getattr(model, name)).parameters
            arguments = (views, "y") if takes_target else (views,)
            expected = getattr(model, name)(*arguments) * factor
            assert_allclose(getattr(turned, name)(*arguments), expected)


@lenient
@pytest.mark.parametrize("change", ["completed", "replaced", "deleted", "grouped"])
def test_changed_rows_cost_only_their_segments(site, change):
    late = batch(2000)
    touched = site.add({"x": late["x"], "y": late["y"][:300]})
    site.run()
    if change == "completed":
        site.add({"y": late["y"][300:]})
    elif change == "replaced":
        site.add(
            {v: frame.set_axis(late["x"].index[:90]) for v, frame in batch(7, 90).items()},
            replace=True,
        )
    elif change == "grouped":
        site.add({"x": late["x"][:200]}, groups=np.arange(200) // 5)
    else:
        mvdist.delete(site.corpus, range(2000, 2150))
    with segments_read() as read:
        assert site.run(tolerance=1).current == 2
    assert touched in read
    assert not {site.first, site.second} & set(read)
    site.assert_as_from_scratch()


def test_sparse_rows_and_a_turn_to_text_ids(tmp_path):
    site = Site(tmp_path)
    for start in (0, 400):
        site.add(
            {v: sparse.csr_array(frame.where(frame > 0, 0)) for v, frame in batch(start).items()}
        )
        report = site.run()
    assert report.record["n_rows_read"] < 400
    site.add(
        {v: frame.where(frame > 0, 0).rename(index="r{}".format) for v, frame in batch(800).items()}
    )
    assert site.run().current == 3
    site.assert_as_from_scratch()


def test_nothing_new_publishes_nothing(site):
    site.run()
    with segments_read() as read:
        assert site.run().outcome == site.run(refresh=True).outcome == "unchanged"
    assert not read
    assert mvdist.compact(site.corpus, 0).n_rewritten == 2
    assert site.run().outcome == "unchanged"
    assert len(mvdist.list_models(site.registry)) == 1


def test_another_parameter_reuses_summaries_and_another_seed_does_not(site):
    site.run()
    site.estimator.set_params(n_components=2)
    assert site.run().record["n_rows_read"] == 0
    site.assert_as_from_scratch()
    site.estimator.set_params(random_state=1)
    report = site.run(tolerance=1)
    assert report.record["n_rows_read"] == report.record["n_training_rows"]
    assert not report.record["incremental"]
    assert "read earlier rows again, as the job has changed" in report.notes[0]
    site.assert_as_from_scratch()


def test_growing_past_the_float32_threshold_reads_nothing_again(tmp_path, monkeypatch):
    monkeypatch.setattr(fold_moments, "_FLOAT32_WORK", 500 * 14**2)
    site = Site(tmp_path)
    for start in (0, 400):
        new = site.add({view: frame.astype("float32") for view, frame in batch(start).items()})
        with segments_read() as read:
            site.run()
    assert set(read) == {new}


def test_the_held_out_share_is_permanent_and_keeps_groups_and_repeats_whole(tmp_path):
    def training_ids(share=0.1):
        return set(contents(mvdist.training_rows(site.corpus, share))["x"].index)

    site, views = Site(tmp_path), batch(0)
    site.add(views)
    first = training_ids()
    site.add({view: frame.set_axis(frame.index + 400) for view, frame in views.items()})
    site.add(batch(800), groups=np.arange(400) // 4)
    mvdist.compact(site.corpus, 0)
    later = training_ids()
    assert {row_id for row_id in later if row_id < 800} == first | {
        row_id + 400 for row_id in first
    }
    assert set(Counter(row_id // 4 for row_id in later if row_id >= 800).values()) == {4}
    assert training_ids(0.3) < later


@pytest.fixture
def kernel_site(site):
    site.estimator = mvdist.KernelCCA(3, n_landmarks=30, gamma=0.02, scale=False, shrinkage=0.01)
    site.run()
    return site


def test_landmarks_are_kept_until_a_refresh(kernel_site):
    site = kernel_site
    new = site.add(batch(2000, 1500))
    with segments_read() as read:
        assert site.run().record["kept_landmarks"]
    assert set(read) == {new}
    assert_array_equal(landmarks(site.model()), landmarks(site.model(1)))
    assert mvdist.prune_models(site.registry, 1) == [1]

    # The same rows, with neither their segments nor their summaries.
    mvdist.compact(site.corpus, 0)
    shutil.rmtree(f"{site.corpus}/summaries")
    report = site.run(tolerance=1)
    assert report.record["n_rows_read"] == site.model(2).n_rows_
    assert_same_scores(site.model(3), site.model(2))

    assert site.run(tolerance=1, refresh=True).current == 4
    assert not np.array_equal(landmarks(site.model()), landmarks(site.model(2)))
    site.assert_as_from_scratch()
    assert site.run(tolerance=1, refresh=True).outcome == "unchanged"


def test_a_deleted_row_does_not_stay_a_landmark(kernel_site):
    site, rows = kernel_site, contents(kernel_site.corpus)

    def landmark_ids(model):
        scaled = {view: model.maps_[view].steps[0](rows[view].to_numpy()) for view in "xy"}
        found = [np.isin(scaled[v][:, 0], model.maps_[v].steps[1].landmarks[:, 0]) for v in "xy"]
        return set(rows["x"].index[found[0] | found[1]])

    chosen = landmark_ids(site.model())
    assert len(chosen) == 60
    mvdist.delete(site.corpus, sorted(set(rows["x"].index) - chosen)[:50])
    assert site.run().record["kept_landmarks"]
    mvdist.delete(site.corpus, [min(chosen)])
    assert "landmark's row was deleted" in site.run(tolerance=1).notes[0]
    assert min(chosen) not in landmark_ids(site.model())
    site.assert_as_from_scratch()


def test_a_refit_names_its_route(site):
    site.estimator = mvdist.RidgeCCA(3, route="subspace", shrinkage=0.1, scale=False)
    assert "RidgeCCA on its 'subspace' route cannot be updated" in site.run().notes[0]


def test_a_store_without_versions_is_never_cached(tmp_path):
    arrays = {
        view: zarr.create_array(tmp_path / view, data=frame.to_numpy())
        for view, frame in batch(0, 1000).items()
    }

    def run():
        return mvdist.retrain(mvdist.RidgeCCA(3), arrays, tmp_path / "models", tolerance=1)

    assert not run().record["incremental"]
    assert run().outcome == "unchanged"
    for view, frame in batch(5, 300).items():
        arrays[view][:300] = frame.to_numpy()
    assert run().current == 2
    expected = mvdist.RidgeCCA(3).fit(mvdist.training_rows(arrays))
    assert_same_scores(mvdist.load_model(tmp_path / "models"), expected)
    assert not list(tmp_path.rglob("summaries"))


@dataclass(frozen=True)
class Ids:
    """Not mvdist's own, and its merge depends on the order."""

    summary_bytes = scratch_bytes = 0

    def summarise(self, block):
        return block.ids.tolist()

    def merge(self, first, second):
        return first + second


@mvdist.storable("tests.ids")
@dataclass(frozen=True)
class StorableIds(Ids):
    pass


@pytest.mark.parametrize("storable", [False, True])
def test_passes_that_the_cache_has_never_seen(site, monkeypatch, storable):
    fit, seen = mvdist.RidgeCCA._fit, {}

    def with_more_passes(model, passes, settings):
        embedding = fit(model, passes, settings)
        seen["ids"] = passes.run(StorableIds() if storable else Ids(), "", ["y"])
        weights = embedding.linear_weights()["x"]
        for step in range(10):
            maps = {"x": Projection(np.zeros(8), weights + step)}
            scores = JointMoments({"x": maps["x"].width}, maps)
            seen["moments"] = passes.uncached().run(scores, "", ["x"])
        return embedding

    monkeypatch.setattr(mvdist.RidgeCCA, "_fit", with_more_passes)
    site.run()
    site.add(batch(2000))
    mvdist.delete(site.corpus, range(1000, 1010))
    report = site.run()
    assert seen["ids"] == list(contents(mvdist.training_rows(site.corpus))["x"].index)
    assert seen["moments"].n_rows == len(seen["ids"])
    assert f"refitted: {10 if storable else 11} of its passes" in report.notes[0]
    # Three segments and a total, for each pass that will recur.
    assert len(site.cache()) == 4 * (3 if storable else 2)


@pytest.mark.slow
def test_many_segments_stay_cheap_and_the_cache_bounded(site, monkeypatch):
    loaded, load = [], CacheEntry.load
    monkeypatch.setattr(CacheEntry, "load", lambda entry: loaded.append(entry) or load(entry))
    with dask.config.set({"mvdist.cache-allowance": "50kB"}):
        for day in range(12):
            site.add(batch(2000 + 20 * day, 20))
            loaded.clear()
            assert site.run(tolerance=1).record["n_rows_read"] <= 20 or not day
    # Each pass's total, and what the gate set aside of the new segment.
    assert len(loaded) == 3
    sizes = [path.stat().st_size for path in site.cache()]
    totals = [path.stat().st_size for path in site.cache() if path.name.startswith("total")]
    assert len(totals) == 2
    corpus_bytes = 14 * 8 * len(mvdist.open_corpus(site.corpus))
    assert sum(sizes) - sum(totals) < corpus_bytes + 50_000
    # A total holds the sample on which the model is examined: here every row, with its hashes.
    assert sum(totals) < 2 * corpus_bytes + 50_000
    site.assert_as_from_scratch()
    mvdist.delete(site.corpus, [3])
    site.run(tolerance=1)
    site.assert_as_from_scratch()


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "swapped"])
def test_a_damaged_entry_is_made_again(site, damage):
    site.run()
    whole = [file.read_bytes() for file in site.cache()]
    for index, file in enumerate(site.cache()):
        data = whole[index]
        flipped = data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]
        forms = {"flipped": flipped, "cut": data[:-9], "emptied": b"", "swapped": whole[index - 1]}
        file.write_bytes(forms[damage])
    site.add(batch(2000))
    record = site.run().record
    assert record["n_rows_read"] == record["n_training_rows"]
    site.assert_as_from_scratch()
    assert all(
        CacheEntry(mvdist.open_corpus(site.corpus).root / str(f.relative_to(site.corpus))).load()
        for f in site.cache()
    )


def test_compaction_erases_a_deleted_row_from_the_cache(site, tmp_path):
    site.run()
    rows = contents(site.corpus)["x"]
    held_out = rows.drop(contents(mvdist.training_rows(site.corpus))["x"].index)

    def holders():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return {path for path in files if held_out.iloc[0, 0].tobytes() in path.read_bytes()}

    assert holders() & set(site.cache())
    mvdist.delete(site.corpus, [held_out.index[0]])
    mvdist.compact(site.corpus, 0)
    assert not holders()


def test_workers_fill_and_use_the_cache(site, client):
    site.run()
    site.add(batch(2000))
    mvdist.delete(site.corpus, [1000, 1001])
    with segments_read() as read:
        assert 0 < site.run().record["n_rows_read"] < 800
    assert not read
    site.assert_as_from_scratch()
