"""Workers and schedulers that die, freeze or are not there."""

import os
import signal
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest

import mvdist
from mvdist.engine import watch
from tests.support.assertions import assert_same_model
from tests.support.passes import pass_that
from tests.support.services import dask_cluster, wait_until
from tests.support.views import linked_views


@pytest.mark.slow
def test_a_killed_worker_costs_nothing_and_a_lost_scheduler_is_named(tmp_path):
    corpus = mvdist.ingest(tmp_path / "corpus", linked_views(2000), block_rows=50)
    marker = str(tmp_path / "killed")

    def die_at_the_fifth_block():
        from mvdist.data.store.segment_reader import SegmentReader

        read, blocks = SegmentReader.read, []

        def fatal(*arguments, **options):
            blocks.append(None)
            if len(blocks) == 5 and not os.path.exists(marker):
                try:
                    os.mkdir(marker)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return read(*arguments, **options)

        SegmentReader.read = fatal

    with dask_cluster(tmp_path, 2) as (address, scheduler, workers):
        pid = scheduler.pid
        with dask.config.set({"mvdist.connect-timeout": "60s"}), mvdist.connect(address) as client:
            client.wait_for_workers(2, timeout=300)
            client.run(die_at_the_fifth_block)
            survivor = mvdist.RidgeCCA().fit(corpus)
            wait_until(
                lambda: -signal.SIGKILL in [worker.poll() for worker in workers], "the death"
            )

            with (
                dask.config.set({"mvdist.scheduler-timeout": "2s"}),
                mvdist.watch_progress(lambda title, done, _: done or os.kill(pid, signal.SIGSTOP)),
                pytest.raises(mvdist.ClusterError, match="has not answered for 2 s"),
            ):
                pass_that(int)
            scheduler.send_signal(signal.SIGCONT)

            with pytest.raises(mvdist.ClusterError, match="scheduler was lost"):
                pass_that(lambda: os.kill(pid, signal.SIGKILL))
            # Nor does the next pass quietly fall back on threads.
            with pytest.raises(mvdist.ClusterError, match="scheduler was lost"):
                mvdist.CCA().fit(corpus)
    assert_same_model(survivor, mvdist.RidgeCCA().fit(corpus))


def test_a_slow_pass_is_never_cut_off(client, tmp_path, monkeypatch):
    hours, wait, done = [], watch.wait, str(tmp_path / "done")

    def an_hour_passes(futures, timeout):
        hours.append(3600)
        if len(hours) == 5:
            Path(done).touch()
        return wait(futures, 0.05)

    def work():
        while not os.path.exists(done):
            time.sleep(0.05)

    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(hours))
    monkeypatch.setattr(watch, "wait", an_hour_passes)
    monkeypatch.setattr(watch, "time", clock)
    assert pass_that(work) == 300
    assert len(hours) >= 5


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{}", "tpc://127.0.0.1:{}", "tls://127.0.0.1:{}", "silent"]
)
def test_a_wrong_address_is_named(address):
    with socket.socket() as taken, dask.config.set({"mvdist.connect-timeout": "0.5s"}):
        taken.bind(("127.0.0.1", 0))
        if address == "silent":
            address = "tcp://127.0.0.1:{}"
            taken.listen()
        address = address.format(taken.getsockname()[1])
        with (
            pytest.raises(mvdist.ClusterError, match=f"no Dask scheduler answers at {address}"),
            mvdist.connect(address),
        ):
            pass


@pytest.mark.parametrize("wait", ["connect", "scheduler", "worker"])
def test_a_timeout_that_is_no_duration_is_named(two_workers, wait):
    with (
        dask.config.set({f"mvdist.{wait}-timeout": "10min"}),
        pytest.raises(mvdist.InputError, match=f"mvdist.{wait}-timeout must be a duration"),
        mvdist.connect(two_workers.scheduler_address),
    ):
        pass_that(int)


def test_a_cluster_class_is_started_scaled_and_stopped():
    quiet = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options = quiet | {
        "n_workers": 0,
        "processes": False,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with mvdist.connect(
        workers=2, cluster_class="distributed.LocalCluster", options=options
    ) as started:
        assert pass_that(int) == 300
        assert len(started.cluster.worker_spec) == 2
    assert started.cluster.status.name == "closed"


@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_can_be_watched(request, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    steps = []
    with mvdist.watch_progress(lambda *step: steps.append(step)):
        mvdist.CCA().fit(mvdist.as_corpus(linked_views(), block_rows=100))
    assert (steps[0], steps[-1]) == (("Covariances", 0, 300), ("Covariances", 300, 300))
    assert steps == sorted(steps)
