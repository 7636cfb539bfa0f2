"""A promotion keeps an index usable, or says so, and the gate judges retrieval."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.base import clone

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.main import commands
from mvdist.lifecycle.gate.comparison import Comparison
from tests.support.assertions import assert_same_up_to_sign

# Equally strong factors, so that the components of every fit are another mixture of them.
N_FACTORS = 8
BASES = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 12, 12)))[0]


def items(start, n_rows=400, views="xy", factors=slice(N_FACTORS)):
    rng = np.random.default_rng(start)
    shared = rng.normal(size=(n_rows, N_FACTORS))
    ids = pd.RangeIndex(start, start + n_rows, name="id")
    return {
        view: pd.DataFrame(shared @ basis[factors] + 0.25 * rng.normal(size=(n_rows, 12)), ids)
        for view, basis in zip(views, BASES, strict=False)
    }


def ridge(n_components=N_FACTORS, **params):
    return mvdist.RidgeCCA(n_components, shrinkage=0.01, scale=False, **params)


def recall(queries, gallery):
    return np.mean(cdist(queries, gallery).argmin(axis=1) == np.arange(len(queries)))


class Job:
    """Retrains on all the batches so far, as arrays."""

    def __init__(self, folder):
        self.registry, self.batches = str(folder / "models"), []

    @property
    def rows(self):
        return {view: pd.concat([rows[view] for rows in self.batches]) for view in self.batches[0]}

    def run(self, estimator, batch=None, **options):
        self.batches.append(batch or items(1000 * len(self.batches)))
        return mvdist.retrain(estimator, self.rows, self.registry, **options)

    def model(self, version=None):
        return mvdist.load_model(self.registry, version)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def with_sites(start):
    views = items(start)
    site = pd.DataFrame(np.random.default_rng(start + 1).normal(size=(400, 1)), views["x"].index)
    return {view: rows + site.to_numpy() for view, rows in views.items()} | {"site": site}


CASES = {
    "linear": (ridge(), items),
    "three views": (mvdist.GCCA(8, shrinkage=0.01, scale=False), lambda n: items(n, views="xyz")),
    "confounds": (ridge(confounds="site"), with_sites),
    "kernel": (
        mvdist.KernelCCA(8, n_landmarks=60, gamma=0.003, shrinkage=1e-5, scale=False),
        items,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_new_queries_search_the_first_index_and_the_scores_stay_canonical(job, case):
    estimator, batch = CASES[case]
    for start in (0, 1000, 2000):
        report = job.run(estimator, batch(start), refresh=True)
    assert report.headline == "Promoted version 3."
    assert (report.record["index"]["version"], report.embed_again) == (1, False)
    first, last, rows = job.model(1), job.model(), batch(10**6)
    index = first.embed(rows)["y"]
    assert recall(last.embed(rows)["x"], index) > recall(first.embed(rows)["x"], index) - 0.02 > 0.6
    assert recall(last.transform(rows)["x"], first.transform(rows)["y"]) < 0.5
    scratch = clone(estimator).fit(mvdist.training_rows(job.rows))
    assert_same_up_to_sign(last.transform(rows)["x"], scratch.transform(rows)["x"], 1e-6)
    matches, expected = (mvdist.match(model, rows, "x", "y", k=2) for model in (last, scratch))
    pd.testing.assert_frame_equal(matches, expected)


def test_an_export_is_turned_too(job):
    job.run(ridge())
    job.run(ridge())
    rows, arrays = items(10**6, 5)["x"], mvdist.export_linear(job.model())
    vectors = (rows.to_numpy() - arrays["x_mean"]) @ arrays["x_matrix"]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert_allclose(job.model().embed({"x": rows})["x"], vectors, atol=1e-6)


def test_a_stale_index_is_named_until_the_user_has_embedded_again(job):
    job.run(ridge())
    report = job.run(ridge(), items(1000, 2000, factors=slice(4, 12)))
    assert (report.outcome, report.needs_attention, report.embed_again) == ("promoted", False, True)
    assert "version 1's vectors, it is time to embed again" in report.headline
    assert report.record["index"]["recall"] < report.record["index"]["own_recall"] - 0.1
    report = job.run(ridge(), items(5000, factors=slice(4, 12)))
    assert "(embed again)" in CliRunner().invoke(commands, ["models", "list", job.registry]).stdout
    ((_, (command,)),) = report.remedies()
    assert CliRunner().invoke(commands, shlex.split(command)[1:]).exit_code == 0
    report = job.run(ridge(), items(6000, factors=slice(4, 12)))
    assert (report.record["index"]["version"], report.embed_again) == (3, False)


def test_a_candidate_that_retrieves_worse_is_rejected_despite_its_correlations(job):
    job.run(ridge())
    report = job.run(ridge(2))
    assert report.record["comparison"]["candidate"] > report.record["comparison"]["current"] - 0.01
    assert report.headline == (
        "Version 2 is worse on held-out rows; version 1 stays current. The width changes from 8 "
        "components to 2 components."
    )
    n_held_out = report.record["n_held_out_rows"]
    assert any(f"among {n_held_out} rows, its recall@1 is" in line for line in report.details())
    assert (
        "embed again" not in CliRunner().invoke(commands, ["models", "list", job.registry]).stdout
    )
    with pytest.warns(MvdistWarning, match="version 2 cannot be compared with those of version 1"):
        mvdist.promote(job.registry, 2)


def test_a_wider_model_starts_a_new_index(job):
    job.run(ridge(2))
    report = job.run(ridge())
    assert (report.outcome, report.embed_again) == ("promoted", True)
    assert "from 2 components to 8 components" in report.headline
    assert job.run(ridge()).record["index"]["version"] == 2


def test_the_metric_stays_when_a_fit_crosses_the_border_between_two(job):
    # Five nearly equal weights count as just under five components, and so take a distance.
    rows = items(0)
    model = ridge(5).fit(rows)
    assert model.metric_ == "euclidean"
    space = replace(model.fitted_.search_space, metric="cosine")
    model.fitted_ = replace(model.fitted_, chosen_space=space)
    mvdist.publish_model(model, job.registry)
    report = job.run(ridge(5))
    assert (report.headline, job.model().metric_) == ("Promoted version 2.", "cosine")


def test_a_run_after_a_rollback_or_a_model_from_elsewhere_still_suits_the_index(job):
    job.run(ridge())
    job.run(ridge())
    assert mvdist.mark_embedded(job.registry) == 2
    mvdist.promote(job.registry, mvdist.rollback(job.registry))
    assert not job.run(ridge()).embed_again
    with pytest.warns(MvdistWarning, match="embed its rows again"):
        mvdist.publish_model(ridge().fit(items(10**5)), job.registry)
    report, rows = job.run(ridge()), items(10**6)
    assert (report.outcome, report.embed_again) == ("promoted", False)
    assert recall(job.model().embed(rows)["x"], job.model(2).embed(rows)["y"]) > 0.6


def test_pruning_keeps_the_embedded_version_and_says_when_the_first_is_gone(job):
    for _ in range(3):
        job.run(ridge())
    assert mvdist.prune_models(job.registry, keep=2) == [1]
    report = job.run(ridge())
    assert any(note.startswith("Version 1 was pruned") for note in report.notes)
    with pytest.raises(InputError, match="it was pruned"):
        mvdist.mark_embedded(job.registry, 1)
    mvdist.mark_embedded(job.registry, 2)
    assert mvdist.prune_models(job.registry, keep=1) == [3]
    listed = [(each["version"], each["embedded"]) for each in mvdist.list_models(job.registry)]
    assert listed == [(2, True), (4, False)]
    assert job.run(ridge()).record["index"]["version"] == 2


def test_an_adapter_stays_in_its_target_space_until_the_target_changes(job):
    job.run(mvdist.EmbeddingAdapter(target="y"))
    assert job.run(mvdist.EmbeddingAdapter(target="y")).headline == "Promoted version 2."
    rows = items(10**6, 5)["y"].to_numpy()
    expected = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    assert_allclose(job.model().embed({"y": rows})["y"], expected, atol=1e-6)
    assert job.run(mvdist.EmbeddingAdapter(target="x"), tolerance=1).embed_again


def unequal_factors(start):
    """The factors differ so much in size that a cosine all but ignores the faint ones."""
    shared, *noise = np.random.default_rng(start).normal(size=(3, 1000, 24))
    ids, sizes = pd.RangeIndex(start, start + 1000, name="id"), np.geomspace(1, 0.05, 24)
    turn = ortho_group.rvs(24, random_state=0)
    return {
        view: pd.DataFrame((shared + 0.6 * of_view) * sizes @ turn, ids)
        for view, of_view in zip("xy", noise, strict=True)
    }


@pytest.mark.slow
def test_an_adapter_is_judged_by_its_queries_recall_in_the_target(job):
    job.run(mvdist.EmbeddingAdapter("y", method="ridge"), unequal_factors(0))
    report = job.run(mvdist.EmbeddingAdapter("y", method="whitened"), unequal_factors(1000))
    held_out = mvdist.held_out_rows(job.rows)
    vectors, index = job.model(2).embed(held_out), job.model(2).embed(job.rows)["y"]
    found, partners = (cdist(np.asarray(vectors[view]), index).argmin(axis=1) for view in "xy")
    measured = report.record["retrieval"]
    assert (measured["n_rows"], measured["n_gallery"]) == (len(held_out), len(index))
    assert measured["candidate"] == pytest.approx(np.mean(found == partners))
    assert not Comparison(**report.record["comparison"]).passes
    assert report.outcome == "promoted"


def test_auto_does_not_inherit_an_adapters_width(job):
    job.run(mvdist.EmbeddingAdapter("y"))
    job.run(ridge("auto"))
    assert job.model(2).n_components_ == N_FACTORS


def test_an_earlier_version_can_be_exported(job, tmp_path):
    job.run(ridge())
    job.run(ridge())
    out = str(tmp_path / "first.npz")
    CliRunner().invoke(commands, ["export", job.registry, "--version", "1", "--out", out])
    with np.load(out) as arrays:
        assert_allclose(arrays["x_matrix"], mvdist.export_linear(job.model(1))["x_matrix"])
