"""Workers that have the wrong mvdist, too little memory, or a time limit."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import dask
import numpy as np
import pytest
from distributed import LocalCluster, Scheduler, SpecCluster, Worker
from distributed.core import Status
from distributed.deploy.spec import ProcessInterface

import mvdist
from mvdist.engine import watch, worker_jobs, workers
from tests.support.assertions import assert_same_model
from tests.support.passes import pass_that
from tests.support.services import dask_cluster, running, wait_until
from tests.support.views import linked_views

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
IN_PROCESS = LOOPBACK | {"processes": False, "worker_dashboard_address": "127.0.0.1:0"}
INSTALLS = {
    "has mvdist 0.0.1": "__version__ = '0.0.1'",
    "cannot import mvdist": "raise ModuleNotFoundError(\"No module named 'mvdist'\")",
}


def install(folder, source):
    """Processes that start in this folder find this mvdist first."""
    (folder / "mvdist").mkdir()
    (folder / "mvdist/__init__.py").write_text(source)


@contextmanager
def empty_cluster():
    with (
        LocalCluster(n_workers=0, **IN_PROCESS) as cluster,
        mvdist.connect(cluster.scheduler_address) as client,
    ):
        yield cluster, client


@pytest.mark.parametrize("fault", INSTALLS)
def test_a_scheduler_without_this_mvdist_is_named(tmp_path, fault):
    install(tmp_path, INSTALLS[fault])
    with (
        dask_cluster(tmp_path, 0) as (address, _, _),
        mvdist.connect(address),
        pytest.raises(mvdist.ClusterError, match=f"the Dask scheduler {fault}"),
    ):
        mvdist.CCA().fit(linked_views())


@pytest.mark.parametrize("fault", INSTALLS)
def test_a_worker_without_this_mvdist_is_named_even_after_a_good_pass(tmp_path, fault):
    install(tmp_path, INSTALLS[fault])
    with empty_cluster() as (cluster, client):
        cluster.scale(1)
        assert pass_that(int) == 300
        options = ["--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        with running(tmp_path / "log", "dask", "worker", cluster.scheduler_address, *options):
            client.wait_for_workers(2, timeout=300)
            with pytest.raises(mvdist.ClusterError, match=rf"worker tcp://[\d.:]+ {fault}"):
                pass_that(int)


def worker_with(**changes):
    idle = workers.Worker("tcp://w", 2, 1000 * 2**20, 0.8, 0, False, False, False)
    return replace(idle, **changes)


def test_the_idle_worker_and_the_pause_threshold_count():
    # 800 MiB before the pause, less 256 for the idle worker, leaves 272 for each of two threads.
    worker_with().require_memory(272 * 2**20, n_tasks=9)
    worker_with().require_memory(544 * 2**20, n_tasks=1)
    worker_with(memory_limit=0).require_memory(2**50, n_tasks=9)
    with pytest.raises(mvdist.MemoryBudgetError, match=r"802\.00 MiB .* has 800\.00 MiB.* at 80%"):
        worker_with().require_memory(273 * 2**20, n_tasks=9)


@pytest.mark.parametrize("joins", ["before", "during"])
def test_a_small_worker_is_refused_whenever_it_joins(joins):
    # The worker shares this process, which may well be past its limit: it must not act on that.
    quiet = {"distributed.worker.memory.monitor-interval": "1h"}
    with dask.config.set(quiet), empty_cluster() as (cluster, client):
        cluster.new_spec["options"]["memory_limit"] = "300MB"
        if joins == "before":
            cluster.scale(1)
            client.wait_for_workers(1, timeout=300)
        with (
            mvdist.watch_progress(lambda *_: cluster.scale(1)),
            pytest.raises(mvdist.MemoryBudgetError, match="for the idle worker"),
        ):
            pass_that(lambda: time.sleep(5))


@pytest.mark.slow
def test_a_paused_worker_is_not_waited_for_without_end():
    def hoard(dask_worker):
        dask_worker.hoard = np.ones(400 * 2**20, np.uint8)

    options = LOOPBACK | {"n_workers": 1, "threads_per_worker": 1, "memory_limit": "2GiB"}
    settings = {"distributed.worker.memory.pause": 0.2, "mvdist.worker-timeout": "1s"}
    with (
        dask.config.set(settings),
        LocalCluster(**options, worker_dashboard_address="127.0.0.1:0") as cluster,
        mvdist.connect(cluster.scheduler_address) as client,
    ):
        client.run(hoard)
        wait_until(lambda: workers.checked_workers(client)[0].is_paused, "the pause")
        assert workers.checked_workers(client)[0].usable_share == 0.2
        with pytest.raises(mvdist.ClusterError, match=r"paused for 1 s, as it uses .* 2\.00 GiB"):
            pass_that(int)


@pytest.mark.parametrize(
    ("states", "is_blocked"),
    [
        ([{"is_paused": True}], True),
        ([{"is_paused": True, "is_executing": True, "has_waiting_tasks": True}], False),
        ([{"is_paused": True}, {}], False),
        ([{"is_paused": True, "has_waiting_tasks": True}, {}], True),
        ([{"has_waiting_tasks": True}], False),
    ],
)
def test_only_a_pause_that_holds_up_the_pass_counts(states, is_blocked):
    assert bool(watch._why_blocked([worker_with(**state) for state in states], 1)) == is_blocked


def test_watched_passes_share_one_topic_and_keep_their_own_counts(client):
    def watched(n_rows):
        done = []
        with client.as_current(), mvdist.watch_progress(lambda _, rows, __: done.append(rows)):
            mvdist.CCA().fit(mvdist.as_corpus(linked_views(n_rows), block_rows=n_rows // 4))
        return done

    with ThreadPoolExecutor(3) as pool:
        for n_rows, done in zip(sizes := (404, 412, 428), pool.map(watched, sizes), strict=True):
            assert {0, n_rows} <= set(done) <= set(range(0, n_rows + 1, n_rows // 4))
    assert [topic for topic in client.get_events() if "mvdist" in topic] == ["mvdist-progress"]


class TwoWorkerJob(ProcessInterface):
    """As a job of dask-jobqueue with `processes: 2`."""

    def __init__(self, scheduler, name, refuse=False):
        super().__init__()
        self.scheduler_address, self.name, self.refuse, self.workers = scheduler, name, refuse, []

    async def start(self):
        if self.refuse:
            raise RuntimeError("invalid partition")
        for suffix in ("-0", "-1"):
            options = LOOPBACK | {"name": f"{self.name}{suffix}", "nthreads": 1}
            self.workers.append(await Worker(self.scheduler_address, **options))
        await super().start()

    async def close(self):
        for worker in self.workers:
            await worker.close()
        await super().close()


class QueueCluster(SpecCluster):
    def __init__(self, **options):
        job = {"cls": TwoWorkerJob, "options": options, "group": ["-0", "-1"]}
        super().__init__(scheduler={"cls": Scheduler, "options": LOOPBACK}, worker=job)


def test_a_job_is_replaced_once_all_its_workers_have_ended(monkeypatch):
    monkeypatch.setattr(worker_jobs, "_POLL_SECONDS", 0.02)
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0.2s"}),
        mvdist.connect(workers=1, cluster_class=f"{__name__}.QueueCluster") as client,
    ):
        cluster = client.cluster
        (job,) = cluster.workers.values()
        cluster.sync(job.workers[0].close)
        time.sleep(0.6)
        assert (list(cluster.workers.values()), job.status) == ([job], Status.running)
        cluster.sync(job.workers[1].close)
        wait_until(lambda: cluster.observed == {"1-0", "1-1"}, "the next job", 60)
        model = mvdist.CCA().fit(linked_views())
        assert len(cluster.workers) == 1
    assert_same_model(model, mvdist.CCA().fit(linked_views()))


def test_a_refused_job_is_an_error_at_once():
    name = f"{__name__}.QueueCluster"
    with (
        pytest.raises(mvdist.ClusterError, match="could not start its workers: invalid partition"),
        mvdist.connect(workers=1, cluster_class=name, options={"refuse": True}),
    ):
        pass


class ManagedCluster:
    """As Dask Gateway's class, it has none of Dask's as its base."""

    def __init__(self):
        self._cluster = LocalCluster(n_workers=0, **IN_PROCESS)
        self.scheduler_address, self.status = self._cluster.scheduler_address, "running"

    def scale(self, n):
        self._cluster.scale(n)

    def get_client(self):
        return self._cluster.get_client()

    def __await__(self):
        yield from ()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self._cluster.close()


def test_a_cluster_class_needs_no_base_but_other_classes_are_refused():
    with mvdist.connect(workers=1, cluster_class=f"{__name__}.ManagedCluster"):
        assert pass_that(int) == 300
    for name in ("subprocess.Popen", "distributed.Client", "os.system"):
        with pytest.raises(mvdist.InputError, match="not a Dask cluster class"):
            mvdist.find_cluster_class(name)
