"""A retraining job that a release began goes on, with all that the release left for later runs."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes

import mvdist
from tests.support.releases.archives import unpacked, versions
from tests.support.releases.registries import JOBS, N_FIRST_ROWS, Job, ids_of
from tests.support.retraining import landmarks_of


@pytest.fixture(params=versions("registries"))
def release(request, tmp_path):
    return unpacked("registries", request.param, tmp_path)


@pytest.fixture(params=JOBS)
def job(request, release):
    if not (release / request.param).exists():
        pytest.skip("a later release added this job")
    return Job(release / request.param)


@pytest.mark.parametrize("name", ["precision", "kernel"])
def test_the_next_version_is_turned_onto_the_released_one(release, name):
    job = Job(release / name)
    job.append(1000)
    report = job.retrain()
    assert report.record["index"]["version"] == report.record["space_of"] == 1
    rows = mvdist.held_out_rows(job.corpus)
    old, new = (mvdist.load_model(job.registry, n).embed(rows)["x"].compute() for n in (1, 2))
    assert_allclose(orthogonal_procrustes(new, old)[0], np.eye(old.shape[1]), atol=0.05)


def test_a_job_keeps_its_landmarks_held_out_rows_and_quarantine(job):
    has_landmarks = "n_landmarks" in job.params
    for version, start in ((2, 1000), (3, 2000)):
        job.append(start)
        report = job.retrain()
        assert (report.outcome, report.current, report.unchecked) == ("promoted", version, False)
        assert [segment.name for segment in report.held] == job.expected("quarantined")
        assert not re.search("could not be read|job has changed", " ".join(report.notes))
        assert report.record["kept_landmarks"] == has_landmarks
        assert landmarks_of(job.registry, version) == landmarks_of(job.registry, 1)
    assert bool(landmarks_of(job.registry, 1)) == has_landmarks
    held_out = ids_of(mvdist.held_out_rows(job.corpus))
    assert {row for row in held_out if row < N_FIRST_ROWS} == set(job.expected("held_out"))


def test_a_job_judges_new_rows_by_its_stored_profile(job):
    """With the held-out rows gone, no profile can be made again."""
    mvdist.delete(job.corpus, job.expected("held_out"))
    faulty = job.append(1000, size=3).manifest.segments[-1].name
    reasons = {segment.name: segment.reason for segment in job.retrain().held}
    assert "times the usual" in reasons[faulty]


@pytest.mark.parametrize("name", ["kernel", "discriminant"])
def test_other_parameters_get_other_landmarks(release, name):
    job = Job(release / name)
    report = job.retrain(random_state=1)
    assert not report.record["kept_landmarks"]
    assert landmarks_of(job.registry, 2).isdisjoint(landmarks_of(job.registry, 1))


@pytest.mark.parametrize("news", ["class", "view"])
def test_a_new_class_or_view_gets_new_landmarks(release, news):
    job = Job(release / "discriminant")
    ids, rng = pd.RangeIndex(1000, 1100, name="id"), np.random.default_rng(0)
    labels = ids % 2 + 2 * (news == "class")
    factor = rng.normal(size=(100, 1)) + 3 * (ids.to_numpy() % 2)[:, None]
    views = {
        view: pd.DataFrame(factor + 0.3 * rng.normal(size=(100, 3)), ids, dtype="f4")
        for view in ("xyz" if news == "view" else "xy")
    }
    mvdist.ingest(job.corpus, views, y=labels.to_numpy())
    report = job.retrain()
    assert (report.candidate, report.record["kept_landmarks"]) == (2, False)


def test_a_discriminant_keeps_its_ridge_until_it_loses_its_landmarks(release):
    job = Job(release / "discriminant")

    def total_ridge(version):
        model = mvdist.load_model(job.registry, version)
        return model.ridge_ * model.n_rows_

    job.append(1000)
    job.retrain()
    assert total_ridge(2) == pytest.approx(total_ridge(1))
    mvdist.rollback(job.registry, 1)
    mvdist.delete(job.corpus, range(300))
    assert not job.retrain().record["kept_landmarks"]
    assert total_ridge(3) != pytest.approx(total_ridge(1))
