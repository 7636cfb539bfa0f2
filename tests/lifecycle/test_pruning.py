"""Pruning leaves nothing of an erased row or an interrupted run, even on a full disk."""

import errno
from pathlib import Path

import numpy as np
import pytest

import mvdist
from mvdist.data.block import Block
from mvdist.data.hashing import hash_names
from mvdist.lifecycle.survey import row_keys
from mvdist.reductions.fingerprints import in_float32
from mvdist.storage.location import Location
from tests.support.retraining import Site, batch


def files_in(folder):
    return [file for file in Path(folder).rglob("*") if file.is_file()]


def traces_of(views, row_id):
    """The bytes of a row's id and values, and of each hash that is made of them."""
    values = {view: frame.loc[[row_id]].to_numpy() for view, frame in views.items()}
    row = Block(np.array([row_id], object), values, dict.fromkeys(views, np.ones(1, bool)))
    arrays = [*values.values(), hash_names(row.ids), row_keys(row)]
    for form in (row, in_float32(row)):
        arrays += [form.content_keys(), *map(form.digest, views)]
    return [row_id.encode(), *(array.tobytes() for array in arrays)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mvdist.errors.MvdistWarning")
@pytest.mark.parametrize(
    "estimator",
    [mvdist.RidgeCCA(2), mvdist.KernelCCA(2, n_landmarks=10, scale=False)],
    ids=["linear", "kernel"],
)
def test_the_documented_erasure_leaves_nothing_of_a_row(tmp_path, estimator):
    site = Site(tmp_path, estimator)
    views = {view: frame.rename(index="row-{:04d}".format) for view, frame in batch(0, 600).items()}
    site.add(views, block_rows=600)
    site.run()
    mvdist.report_version(site.registry, site.corpus)
    sides = (mvdist.training_rows(site.corpus), mvdist.held_out_rows(site.corpus))
    erased = [next(side.split(["x"], 1)[0].read({})).ids[0] for side in sides]

    def holders():
        traces = [trace for row_id in erased for trace in traces_of(views, row_id)]
        return [file for file in files_in(tmp_path) if any(t in file.read_bytes() for t in traces)]

    assert any("models" in file.parts for file in holders())
    mvdist.delete(site.corpus, erased)
    mvdist.compact(site.corpus, 0)
    report = site.run(tolerance=1)
    mvdist.prune_models(site.registry, 1)
    assert holders() == []
    assert not list(tmp_path.rglob("report.html"))
    assert len(list(Path(site.registry, "models").iterdir())) == 1

    site.add({v: frame.rename(index="new-{}".format) for v, frame in batch(1000, 50).items()})
    is_kernel = isinstance(estimator, mvdist.KernelCCA)
    assert report.record["kept_landmarks"] == site.run().record["kept_landmarks"] == is_kernel


@pytest.mark.slow
def test_shared_landmarks_outlast_their_version_until_they_are_drawn_again(tmp_path):
    site = Site(tmp_path, mvdist.KernelCCA(2, n_landmarks=10))
    kept = []
    for start, refresh in [(0, False), (400, False), (800, False), (1200, True)]:
        site.add(batch(start))
        report = site.run(tolerance=1, refresh=refresh)
        mvdist.prune_models(site.registry, 1)
        kept.append((report.record["kept_landmarks"], len(files_in(f"{site.registry}/kept"))))
    assert kept == [(False, 0), (True, 1), (True, 1), (False, 0)]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    for start in (0, 400, 800):
        site.add(batch(start))
        site.run(tolerance=1)
    return site


def test_drafts_of_killed_runs_are_cleared(site):
    registry = Path(site.registry)
    for folder in (registry, registry / "journal", *(registry / "models").iterdir()):
        (folder / ".mvdist-unfinished-0").write_bytes(b"torn")
    assert mvdist.prune_models(site.registry, 5) == []
    assert not list(registry.rglob(".mvdist-unfinished-*"))


def test_pruning_makes_its_own_room_on_a_full_disk(site, monkeypatch):
    def used():
        return sum(file.stat().st_size for file in files_in(site.registry))

    capacity, write = used(), Location.write

    def write_if_there_is_room(location, *pieces):
        if used() + sum(map(len, pieces)) > capacity:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(location, *pieces)

    monkeypatch.setattr(Location, "write", write_if_there_is_room)
    with pytest.raises(OSError, match="No space"):
        mvdist.promote(site.registry, 2)
    assert mvdist.prune_models(site.registry, 1) == [1, 2]
    assert [version["version"] for version in mvdist.list_models(site.registry)] == [3]
    site.assert_as_from_scratch()
