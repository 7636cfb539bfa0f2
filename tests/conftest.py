import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import mvdist

pytest.register_assert_rewrite("tests.support")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("MVDIST_SHARED")
    if not folder:
        pytest.skip("MVDIST_SHARED does not name the folder of real data and R's answers")
    return Path(folder)


@pytest.fixture(scope="session")
def oracle(shared):
    return lambda name: json.loads((shared / "oracles" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def oracle_table(shared):
    return lambda name: pd.read_csv(shared / "oracles" / "data" / f"{name}.csv")


@pytest.fixture(scope="session")
def two_workers():
    """Two worker processes, which no test uses unless it asks for `client`."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


@pytest.fixture
def client(two_workers):
    with mvdist.connect(two_workers.scheduler_address) as client:
        yield client


@pytest.fixture
def passes(monkeypatch):
    """The title of every pass that starts."""
    from mvdist.engine import executors

    titles, progress = [], executors.progress

    def recorded(title, *arguments):
        titles.append(title)
        return progress(title, *arguments)

    monkeypatch.setattr(executors, "progress", recorded)
    return titles
