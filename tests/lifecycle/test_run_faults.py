"""A run that is killed, fills the disk or races another leaves a registry that loads."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from pathlib import Path
from threading import Barrier

import pytest

import mvdist
from mvdist.lifecycle.registry import Registry
from mvdist.model.estimator import Estimator
from tests.support.paths import ROOT
from tests.support.retraining import Site, assert_same_scores, batch, scrambled


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    site.add(batch(0, 1000), block_rows=1000)
    site.run()
    for start in (1000, 2000):
        site.add(batch(start, 200))
    return site


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "stride"), [("kill", 1), ("full", 3)])
def test_a_run_can_be_stopped_at_any_write(site, tmp_path, fault, stride):
    bad, first = site.add(scrambled(batch(3000, 100))), site.model()
    script = ROOT / "tests" / "support" / "interrupted_runs.py"
    command = [sys.executable, "-P", script, tmp_path / "site", fault, str(stride)]
    result = subprocess.run(command, capture_output=True, timeout=900)
    assert result.returncode == 0, result.stderr.decode()
    copies = sorted(tmp_path.glob("site-*"))
    second = mvdist.load_model(copies[-1] / "models", 2)
    versions, segments_left = [], []
    for copy in copies:
        shutil.rmtree(tmp_path / "site")
        copy.rename(tmp_path / "site")
        versions.append(mvdist.current_version(site.registry))
        assert_same_scores(site.model(), first if versions[-1] == 1 else second)

        report = site.run()
        assert (report.current, [segment.name for segment in report.held]) == (2, [bad])
        assert_same_scores(site.model(), second)
        assert len(list(Path(site.registry, "models").iterdir())) == 2
        segments_left.append(ceil(report.record.get("n_rows_read", 0) / 200))
    assert len(copies) * stride > 20
    assert versions == sorted(versions)
    assert set(versions) == {1, 2}
    assert segments_left == sorted(segments_left, reverse=True)
    assert set(segments_left) >= ({2, 1, 0} if stride == 1 else {2, 0})


def test_two_runs_at_once_publish_one_version(site, monkeypatch):
    both_have_fitted, add = Barrier(2), Registry.add

    def together(*arguments):
        both_have_fitted.wait(300)
        return add(*arguments)

    monkeypatch.setattr(Registry, "add", together)
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda _: site.run(), range(2)))
    assert sorted((report.outcome, report.current) for report in reports) == [
        ("promoted", 2),
        ("unchanged", 2),
    ]
    assert len(list(Path(site.registry, "models").iterdir())) == 2
    site.assert_as_from_scratch()


def before_the_first_fit(monkeypatch, action):
    fitted, pending = Estimator.fit_from, [action]

    def interrupted(*arguments):
        while pending:
            pending.pop()()
        return fitted(*arguments)

    monkeypatch.setattr(Estimator, "fit_from", interrupted)


def test_a_rollback_during_a_run_is_not_undone(site, monkeypatch):
    before_the_first_fit(monkeypatch, lambda: mvdist.rollback(site.registry, 1))
    assert (site.run().outcome, mvdist.current_version(site.registry)) == ("waiting", 1)


def test_a_run_outlives_a_compaction_under_it(site, monkeypatch):
    before_the_first_fit(monkeypatch, lambda: mvdist.compact(site.corpus, 0))
    assert site.run().current == 2
    site.assert_as_from_scratch()


def test_a_damaged_side_file_is_made_again(tmp_path):
    site = Site(tmp_path, mvdist.KernelCCA(2, n_landmarks=20, gamma=0.02, scale=False))
    site.add(batch(0, 1000))
    site.run()
    files = list(Path(site.registry).rglob("*.bin"))
    assert len(files) == 3
    for file in files:
        file.write_bytes(file.read_bytes()[:-1])
    site.add(batch(1000))
    bad = site.add(scrambled(batch(2000)))
    assert [segment.name for segment in site.run(tolerance=1).held] == [bad]
    site.assert_as_from_scratch()
