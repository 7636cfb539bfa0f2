"""A run says when it cannot read what an earlier one left beside a model."""

from pathlib import Path

import pytest

import mvdist
from mvdist.storage.serialiser import Packed
from tests.support.retraining import Site, batch, landmarks_of

DAMAGES = {
    "cut short or altered": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "missing": Path.unlink,
    "a copy of another file": lambda file: file.write_bytes(Packed({}).to_bytes("other.bin")),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fault"),
    [("profile.bin", "missing"), ("limits.bin", "cut short or altered")]
    + [("kept.bin", fault) for fault in DAMAGES],
)
def test_a_file_that_cannot_be_read_is_reported_and_made_again(tmp_path, name, fault):
    site = Site(tmp_path, mvdist.KernelCCA(1, n_landmarks=8, gamma=0.02, scale=False))
    site.add(batch(0))
    assert site.run().notes == []
    (file,) = tmp_path.rglob(name)
    whole = file.read_bytes()
    DAMAGES[fault](file)

    site.add(batch(1000, 100))
    report = site.run(tolerance=1)
    assert (report.current, report.record["kept_landmarks"]) == (2, name != "kept.bin")
    assert str(file) in report.notes[0]
    assert fault in report.notes[0]
    assert report.notes[0] in report.details()
    site.add(batch(2000, 100))
    assert site.run(tolerance=1).notes == []

    # The remedy that the note gives.
    file.write_bytes(whole)
    mvdist.promote(site.registry, 1)
    site.add(batch(3000, 100))
    assert not any("could not be read" in note for note in site.run(tolerance=1).notes)
    assert landmarks_of(tmp_path / "models", 4) == landmarks_of(tmp_path / "models", 1)


def test_a_version_that_was_published_by_hand_lacks_nothing(tmp_path):
    site = Site(tmp_path)
    site.add(batch(0))
    mvdist.publish_model(site.estimator.fit(mvdist.open_corpus(site.corpus)), site.registry)
    site.add(batch(1000))
    assert not any("could not be read" in note for note in site.run(tolerance=1).notes)
