"""What passes cost, and where they run."""

import io
import os
import pickle
import re
import sys
import time
import tracemalloc
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import LocalCluster, get_task_stream
from threadpoolctl import threadpool_info

import mvdist
from mvdist import CCA, GCCA, KernelCCA, RidgeCCA
from mvdist.engine.passes import reduce
from mvdist.fitting.fold_moments import require_room
from tests.support.assertions import assert_same_model
from tests.support.views import framed, linked_views


@dataclass(frozen=True)
class Visits:
    """The first id of each block, and the process that read it."""

    pause: float = 0
    summary_bytes = scratch_bytes = 0

    def summarise(self, block):
        time.sleep(self.pause)
        return [(int(block.ids[0]), os.getpid())]

    def merge(self, first, second):
        return first + second


@pytest.mark.parametrize(
    ("model", "count"), [(CCA(), 1), (RidgeCCA(), 1), (GCCA(), 1), (KernelCCA(n_landmarks=20), 2)]
)
def test_validation_costs_no_extra_pass(passes, model, count):
    model.fit(linked_views())
    assert len(passes) == count


def test_every_block_is_read_once_and_merged_in_order():
    corpus = mvdist.as_corpus(linked_views(1001), block_rows=10)
    visits = reduce(corpus, ["view0"], Visits(), "")
    assert visits == [(row, os.getpid()) for row in range(0, 1001, 10)]


@pytest.mark.slow
def test_workers_read_their_own_blocks_many_to_a_task(client, tmp_path):
    corpus = mvdist.ingest(tmp_path, linked_views(1000), block_rows=10)
    with get_task_stream(client) as stream:
        visits = reduce(corpus, ["view0"], Visits(0.01), "")
    assert [row for row, _ in visits] == list(range(0, 1000, 10))
    assert {pid for _, pid in visits} == set(client.run(os.getpid).values())
    assert 2 <= sum(task["key"].startswith("mvdist_read") for task in stream.data) <= 8


def test_a_task_is_sent_a_description_or_its_own_rows_only(tmp_path):
    views = [framed(view) for view in linked_views(4000, (50, 50))]
    views[1] = views[1][::-1]
    stored = mvdist.ingest(tmp_path, views, block_rows=500)
    for corpus, limit in ((stored, 2000), (mvdist.as_corpus(views, block_rows=500), 450_000)):
        for part in corpus.split(list(corpus.views), 1):
            assert len(pickle.dumps(part.read)) < limit


def test_a_persisted_dask_array_is_fitted_where_it_lies(client):
    views = linked_views()
    persisted = client.persist([da.from_array(view, chunks=70) for view in views])
    assert_same_model(CCA().fit(persisted), CCA().fit(views))


def test_a_fit_inside_a_task_does_not_wait_for_the_cluster(client):
    views = linked_views()
    futures = [client.submit(CCA().fit, views, pure=False) for _ in range(3)]
    for future in futures:
        assert_same_model(future.result(timeout=120), CCA().fit(views))


def test_bad_input_on_a_worker_reaches_the_user_as_it_is(client):
    x, y = linked_views()
    y[5, 1] = np.nan
    with pytest.raises(mvdist.InputError, match="NaN at row 5, column 1"):
        CCA().fit([x, y])


def test_a_cluster_without_workers_ends_in_an_error():
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        mvdist.connect(cluster.scheduler_address),
        dask.config.set({"mvdist.worker-timeout": "0.5s"}),
        pytest.raises(mvdist.ClusterError, match="no workers"),
    ):
        CCA().fit(linked_views())


@pytest.mark.slow
def test_a_private_cluster_listens_on_loopback_and_leaves_nothing(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    me = psutil.Process()
    with mvdist.connect(workers=2) as client:
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        sockets = [
            connection for process in (me, *workers) for connection in process.net_connections()
        ]
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert not any(worker.is_running() for worker in workers)
    assert "OMP_NUM_THREADS" not in os.environ


def test_a_pass_restores_the_blas_threads():
    def threads():
        return [
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        ]

    before = threads()
    RidgeCCA().fit(mvdist.as_corpus(linked_views(), block_rows=50))
    assert threads() == before


@pytest.mark.parametrize("model", [CCA(), KernelCCA(n_landmarks=20_000)])
def test_a_job_that_cannot_fit_is_refused_before_any_pass(passes, model):
    views = [da.zeros((10**6, 20_000), chunks=(1000, -1))] * 2
    with (
        dask.config.set({"mvdist.memory": "4GiB"}),
        pytest.raises(mvdist.MemoryBudgetError, match=r"needs about \d+.* GiB .* has 4.00 GiB"),
    ):
        model.fit(views)
    assert not passes


def test_past_the_summary_budget_one_fold_validates():
    assert (require_room(1024, 10**6, True), require_room(6000, 10**6, True)) == (5, 1)
    views = linked_views(3000)
    five = RidgeCCA().fit(views)
    with dask.config.set({"mvdist.summary-budget": "1kB"}):
        one = RidgeCCA().fit(views)
    assert 0 < np.abs(one.cv_correlations_ - five.cv_correlations_).max() < 0.05


@pytest.mark.slow
def test_kernel_features_are_never_held_whole():
    n_rows, n_landmarks = 200_000, 150
    views = linked_views(n_rows)
    model = KernelCCA(n_landmarks=n_landmarks, gamma=0.1, scale=True)
    # A first large fit also imports and compiles code, which would count towards the peak.
    model.fit(views)
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2):
            model.fit(views).transform(views)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n_rows * n_landmarks / 2


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_long_pass_shows_progress_in_a_terminal_only(request, monkeypatch, on_cluster, stream):
    if on_cluster:
        request.getfixturevalue("client")
    monkeypatch.setattr(sys, "stderr", stream())
    with dask.config.set({"mvdist.progress-delay": 0.01}):
        reduce(mvdist.as_corpus(linked_views(), block_rows=10), ["view0"], Visits(0.05), "Visiting")
    steps = set(re.findall(r"Visiting: +(\d+)%", sys.stderr.getvalue()))
    assert len(steps) >= 2 if stream is Terminal else not steps


def test_a_function_makes_its_blocks_on_the_workers(client):
    def rows(start, stop):
        angles = np.arange(start, stop)[:, None] * np.sqrt([2.0, 3, 5])
        return {"a": np.sin(angles), "b": np.sin(angles) ** 3 + np.cos(angles**2)}

    model = mvdist.CCA().fit(mvdist.from_function(rows, 1001, block_rows=100))
    assert_same_model(model, mvdist.CCA().fit(rows(0, 1001)))


def test_a_function_that_changes_its_blocks_is_refused():
    x = np.random.default_rng(0).normal(size=(20, 3))
    for rows, message in [
        (lambda start, stop: [x[start:stop], x[:10]], r"rows\(10, 15\) gave 10 rows of view"),
        (lambda start, stop: [x[start:stop], x[start:stop, start // 10 :]], "other views, columns"),
    ]:
        with pytest.raises(mvdist.InputError, match=message):
            mvdist.CCA().fit(mvdist.from_function(rows, 15, block_rows=10))


@pytest.mark.parametrize(
    ("method", "block_rows"),
    [("CCA", None), *((method, 65_536) for method in ("CCA", "RidgeCCA", "KernelCCA"))],
)
def test_a_function_of_wide_rows_is_refused_without_making_a_block(method, block_rows):
    def rows(start, stop):
        assert stop - start <= 64
        return [np.zeros((stop - start, 20_000))] * 2

    corpus = mvdist.from_function(rows, 10**6, block_rows=block_rows)
    assert corpus.block_bytes == 320_000 * (block_rows or 2**25 // 320_000)
    with dask.config.set({"mvdist.memory": "4GiB"}), pytest.raises(mvdist.MemoryBudgetError):
        getattr(mvdist, method)().fit(corpus)


@pytest.mark.parametrize(
    ("function", "name"), [("permutation_test", "n_permutations"), ("bootstrap", "n_resamples")]
)
def test_too_many_resamples_are_refused_before_any_is_drawn(passes, function, name):
    resample = getattr(mvdist, function)
    with pytest.raises(mvdist.InputError, match=f"{name} can be at most 10,000,000"):
        resample(CCA(1), linked_views(), **{name: 10**9})
    assert not passes
    with (
        dask.config.set({"mvdist.memory": "200MB"}),
        pytest.raises(mvdist.MemoryBudgetError, match=f"{name}=10,000,000 needs .* would fit"),
    ):
        resample(CCA(1), linked_views(), **{name: 10**7})
    assert not [title for title in passes if title.startswith(("Permutations", "Resamples"))]
