"""What is held back, what is promoted, and what an operator can do about either."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.stats import ortho_group
from sklearn.datasets import load_digits

import mvdist
from mvdist.cli.main import commands
from mvdist.lifecycle.gate.comparison import compare_correlations
from tests.support.assertions import assert_holds, contents
from tests.support.retraining import Site, batch, scrambled

FAULTS = {
    "scrambled": scrambled,
    "rotated": lambda views: views | {"y": views["y"] @ ortho_group.rvs(6, random_state=0)},
    "enlarged": lambda views: views | {"y": views["y"] * 3},
    "shrunk": lambda views: views | {"y": views["y"] * 0.3},
    "both shrunk": lambda views: {view: frame * 0.1 for view, frame in views.items()},
    "shifted": lambda views: views | {"x": views["x"] + 5},
    "zeroed": lambda views: views | {"x": views["x"] * 0},
    "one view, rescaled": lambda views: {"x": views["x"] * 100},
}


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "a site")
    site.add(batch(0, 3000), block_rows=1500)
    site.run()
    return site


def command(*words):
    result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def statuses(site):
    return [entry["status"] for entry in mvdist.list_models(site.registry)]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_batch_is_held_however_small_and_the_rest_goes_on(site, fault):
    bad = site.add(FAULTS[fault](batch(5000, 30)))
    site.add(batch(6000))
    report = site.run()
    assert [segment.name for segment in report.held] == [bad]
    assert (report.outcome, report.needs_attention) == ("promoted", True)
    assert bad[:8] in report.headline
    assert bad not in report.record["segments"]
    assert not set(contents(mvdist.training_rows(site.corpus))["x"].index) & set(range(5000, 5030))
    site.assert_as_from_scratch()


def test_unrelated_rows_are_held_where_the_views_agree_only_weakly(tmp_path):
    site = Site(tmp_path, mvdist.RidgeCCA(1))
    site.add(batch(0, 10_000, noise=10), block_rows=5000)
    assert site.run().record["correlations"][0] < 0.45
    bad = site.add(scrambled(batch(20_000, 500, noise=10)))
    site.add(batch(30_000, 500, noise=10))
    assert [segment.name for segment in site.run().held] == [bad]


def test_small_and_single_class_batches_pass(tmp_path):
    digits, site = load_digits(), Site(tmp_path, mvdist.RidgeCCA(5))
    order = np.random.default_rng(0).permutation(1797)
    old, mixed, by_class = np.split(order, [1200, 1231])
    batches = [old, *np.split(mixed, [1, 3, 6, 11])]
    batches += [by_class[digits.target[by_class] == digit] for digit in range(10)]
    for rows in batches:
        site.add({"top": digits.data[rows, :32], "bottom": digits.data[rows, 32:]})
        if rows is old:
            site.run()
    report = site.run()
    assert (report.held, report.outcome) == ([], "promoted")


def test_a_held_segment_stays_apart_until_it_is_dropped(site):
    site.add(batch(4000))
    site.run()
    bad = site.add(scrambled(batch(5000)))
    # Before any run has seen it, and after.
    assert mvdist.compact(site.corpus, 0).n_apart == 1
    first, again = site.run(), site.run()
    assert (first.outcome, again.outcome, again.held) == ("unchanged", "unchanged", first.held)
    assert mvdist.compact(site.corpus, 0).corpus.manifest.segment_names > {bad}
    assert f"{bad[:8]} (400 rows; ids such as '5000'" in command("held", "list", site.corpus)

    mvdist.delete(site.corpus, [5000])
    mvdist.compact(site.corpus, 0)
    report = site.run()
    assert [(segment.n_rows, segment.reason) for segment in report.held] == [
        (399, first.held[0].reason)
    ]
    ((_, (drop, _)),) = report.remedies()
    assert "399 deleted" in command(*shlex.split(drop)[1:])
    assert not site.run().needs_attention
    assert (len(mvdist.open_corpus(site.corpus)), statuses(site)) == (3400, ["earlier", "current"])


def test_an_accepted_segment_is_trained_on(site):
    shifted = site.add(FAULTS["shifted"](batch(5000, 30)))
    site.add(batch(6000))
    site.run()
    command("held", "accept", site.corpus, shifted[:6])
    report = site.run(tolerance=1)
    assert shifted in report.record["segments"]
    assert not report.needs_attention
    site.assert_as_from_scratch()


def test_dropping_a_batch_restores_the_rows_that_it_overwrote(site):
    before = contents(site.corpus)
    bad = site.add(scrambled(batch(2900, 300)), replace=True)
    site.run()
    result = mvdist.drop_segment(site.corpus, bad)
    assert (result.n_deleted, result.n_restored) == (200, 100)
    assert_holds(site.corpus, x=before["x"], y=before["y"])

    bad = site.add(scrambled(batch(2900, 300)), replace=True)
    site.run()
    mvdist.compact(site.corpus, 0)
    with pytest.raises(mvdist.InputError, match="earlier values is gone"):
        mvdist.drop_segment(site.corpus, bad)


def test_replacing_every_row_does_not_get_round_the_gate(site):
    site.add(scrambled(batch(0, 3000)), replace=True)
    report = site.run()
    assert (report.outcome, report.current, len(report.held)) == ("unchanged", 1, 1)


def test_nothing_is_fitted_while_a_held_batch_withholds_many_earlier_rows(site):
    bad = site.add(scrambled(batch(0, 2980)), replace=True)
    report = site.run()
    assert (report.n_withheld, statuses(site)) == (2980, ["current"])
    assert "Nothing is fitted while 2,980 earlier rows" in report.headline
    mvdist.drop_segment(site.corpus, bad)

    # Only the rows that it changed count, not those that it added.
    site.add(scrambled(batch(2990, 1000)), replace=True)
    assert site.run().outcome == "promoted"


def test_a_corpus_that_has_become_too_small_to_compare_on_promotes_nothing(site):
    mvdist.delete(site.corpus, range(30, 3000))
    report = site.run()
    assert (report.outcome, report.current) == ("rejected", 1)
    assert "could not be compared" in report.headline


@pytest.mark.parametrize("wild_views", ["y", "xy"])
def test_a_wild_held_out_row_blinds_neither_check(site, wild_views):
    rows = batch(4000, 60)
    for view in wild_views:
        rows[view][0] = -9999.0
        rows[view].attrs["real"] = [-9999]
    held_out = rows["x"].index.difference(contents(mvdist.training_rows(rows))["x"].index)[:1]
    site.add(
        {v: pd.concat([frame, rows[v].loc[held_out]]) for v, frame in batch(5000, 1000).items()}
    )
    (wild,) = site.run().held
    mvdist.accept_segment(site.corpus, wild.name)
    first = site.run()
    assert (first.current, first.held) == (3, [])
    measured = first.record["held_out_correlations"]
    assert_allclose(measured, first.record["correlations"], atol=0.06)

    bad = [
        site.add(FAULTS[fault](batch(n, 30)))
        for fault, n in (("scrambled", 7000), ("rotated", 8000))
    ]
    site.add(batch(9000))
    site.estimator = mvdist.KernelCCA(1, n_landmarks=2, gamma=0.1, scale=False)
    report = site.run()
    assert ([segment.name for segment in report.held], report.outcome) == (bad, "rejected")


def test_a_new_job_does_not_wave_a_batch_past_an_older_one(site, tmp_path):
    site.add(scrambled(batch(5000)))
    other = Site(tmp_path, mvdist.CCA())
    other.corpus = site.corpus
    assert "could not check" in other.run().notes[0]
    other.run()
    # Under a new name, they are still the rows that it was fitted to.
    mvdist.delete(site.corpus, [5000])
    mvdist.compact(site.corpus, 0)
    assert not other.run().held
    assert site.run().held


def test_a_model_published_by_hand_guards_the_corpus_too(tmp_path):
    site = Site(tmp_path)
    site.add(batch(0, 1000))
    mvdist.publish_model(mvdist.CCA(3).fit(mvdist.open_corpus(site.corpus)), site.registry)
    bad = site.add(scrambled(batch(5000)))
    report = site.run()
    assert [segment.name for segment in report.held] == [bad]
    assert "published by hand" in report.notes[0]


def test_with_too_few_rows_a_run_says_what_it_could_not_check(tmp_path):
    site = Site(tmp_path)
    for start in (0, 30):
        site.add(batch(start, 30))
        report = site.run()
    assert (report.current, report.needs_attention, report.record["unchecked"]) == (2, True, True)
    assert report.headline == "Promoted version 2. Not everything could be checked."
    assert [note.split(":")[0] for note in report.notes] == [
        "New segments were not checked",
        "The models were not compared",
    ]
    assert report.record["movement"]["agreement"][0] > 0.9


# With the larger gamma, a few rows decide the candidate's correlation.
@pytest.mark.parametrize("gamma", [0.1, 1])
def test_a_worse_candidate_is_kept_but_not_promoted(site, gamma):
    site.estimator = mvdist.KernelCCA(1, n_landmarks=2, gamma=gamma, scale=False)
    report = site.run()
    assert (report.outcome, report.current, report.needs_attention) == ("rejected", 1, True)
    assert isinstance(site.model(), mvdist.RidgeCCA)
    again = site.run()
    assert (again.outcome, again.remedies()) == ("unchanged", report.remedies())
    assert "version 2 was rejected" in again.headline
    assert statuses(site) == ["current", "rejected"]
    with pytest.warns(mvdist.MvdistWarning, match="embed its rows again"):
        command(*shlex.split(report.remedies()[0][1][0])[1:])
    assert isinstance(site.model(), mvdist.KernelCCA)


@pytest.mark.parametrize("repeats", [1, 10])
def test_the_margin_is_the_noise_of_the_difference(repeats):
    rng, differences, margins = np.random.default_rng(0), [], []
    for _ in range(300):
        shared = rng.normal(size=(200, 2))
        new, old = (
            {v: (shared + rng.normal(size=(200, 2))).repeat(repeats, axis=0) for v in "xy"}
            for _ in range(2)
        )
        comparison = compare_correlations(new, old, np.arange(200).repeat(repeats), 0)
        differences.append(comparison.candidate - comparison.current)
        margins.append(comparison.margin)
    assert np.mean(margins) / np.std(differences) == pytest.approx(2.9, rel=0.15)


def test_a_rollback_outlasts_later_runs(site):
    site.add(batch(4000))
    site.run()
    assert "Version 1 is current, and pinned" in command("models", "rollback", site.registry)
    assert site.run().outcome == "unchanged"
    site.add(batch(5000))
    report = site.run()
    assert (report.outcome, mvdist.current_version(site.registry)) == ("waiting", 1)
    assert statuses(site) == ["pinned", "earlier", "waiting"]
    with pytest.raises(mvdist.InputError, match="no version that was current before 1"):
        mvdist.rollback(site.registry)

    mvdist.promote(site.registry, 1)
    site.add(batch(6000))
    assert site.run().current == 4
    # Not to version 2, which has been found wanting once.
    assert mvdist.rollback(site.registry) == 1
    with pytest.raises(mvdist.InputError, match="no version 9: it does not exist"):
        mvdist.rollback(site.registry, 9)


@pytest.mark.parametrize(("chosen", "promoted"), [(1, 3), (2, 4)])
def test_a_waiting_version_follows_once_the_pin_is_lifted(site, chosen, promoted):
    site.add(batch(4000))
    site.run()
    mvdist.rollback(site.registry)
    site.add(batch(5000))
    site.run()
    assert "version 3 is waiting" in site.run().headline
    mvdist.promote(site.registry, chosen)
    report = site.run()
    assert (report.outcome, report.record["parent"]) == ("promoted", chosen)
    assert mvdist.current_version(site.registry) == report.current == promoted
    # One that has been in use was set aside on purpose.
    mvdist.promote(site.registry, chosen)
    assert site.run().current == chosen


def test_versions_have_their_lineage_and_can_be_pruned(site, tmp_path):
    for start in (4000, 5000, 6000):
        site.add(batch(start))
        site.run()
    last = json.loads(command("models", "list", site.registry, "--json"))["versions"][-1]
    assert last["corpus"] == {"path": site.corpus, "version": 4}
    assert (last["parent"], len(last["segments"]), last["params"]["n_components"]) == (3, 4, 3)
    assert command("models", "list", site.registry).splitlines()[-1].split()[:2] == ["4", "current"]

    mvdist.rollback(site.registry, 2)
    assert mvdist.prune_models(site.registry, 1) == [1, 3]
    assert len(list(tmp_path.rglob("model.json"))) == 2
    assert site.model().n_rows_ < site.model(4).n_rows_
    with pytest.raises(mvdist.InputError, match="was pruned"):
        site.model(3)


@pytest.mark.parametrize("estimator", [mvdist.RidgeCCA(3), mvdist.KernelCCA(3, n_landmarks=40)])
def test_signs_follow_the_predecessor_and_the_move_is_recorded(tmp_path, estimator):
    site, rows = Site(tmp_path, estimator), batch(10**6, 3000)
    site.add(batch(0, 3000), block_rows=1500)
    first = estimator.fit(mvdist.training_rows(site.corpus))
    plain = first.transform(rows)
    first.fitted_ = first.fitted_.flipped(np.array([-1.0, 1, -1]))
    assert_allclose(first.transform(rows)["x"], plain["x"] * [-1, 1, -1])
    mvdist.publish_model(first, site.registry)
    site.run(tolerance=1)
    for view, scores in site.model(2).transform(rows).items():
        assert_allclose(scores, plain[view] * [-1, 1, -1], atol=1e-6)
    assert_allclose(site.model(2).weights_["y"], first.weights_["y"], atol=1e-6)

    site.add(batch(4000, 3000), block_rows=1500)
    recorded = site.run(tolerance=1).record["movement"]["distance"]
    new, old = (site.model(version).transform(rows) for version in (3, 2))
    moved = max(np.sqrt(((new[v] - old[v]) ** 2).mean().mean() / old[v].var().mean()) for v in "xy")
    assert recorded == pytest.approx(moved, rel=0.2)


def test_mistakes_are_named(site):
    with pytest.raises(mvdist.InputError, match=r"holdout must be above 0 and at most 0\.5"):
        site.run(holdout=10)
    other = {
        view: pd.concat([frame, frame**2], axis=1, ignore_index=True)
        for view, frame in batch(0).items()
    }
    with pytest.raises(mvdist.InputError, match="a registry of its own"):
        mvdist.retrain(mvdist.CCA(), other, site.registry)
    with pytest.raises(mvdist.InputError, match="choose another path for the registry"):
        mvdist.retrain(mvdist.CCA(), site.corpus, site.corpus)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_held_out_subjects_do_not_make_new_ones_look_faulty(tmp_path, seed):
    rng, subjects = np.random.default_rng(seed), np.arange(20).repeat(20)
    loadings, corpus = rng.normal(size=(2, 12, 20)), tmp_path / "corpus"
    for number, (factor, n_held) in enumerate([(1, 0), (1, 0), (3, 1)]):
        shared = rng.normal(size=(20, 12))[subjects] + 0.5 * rng.normal(size=(400, 12))
        x, y = shared @ loadings + 0.3 * rng.normal(size=(2, 400, 20))
        mvdist.ingest(corpus, {"x": factor * x, "y": y}, groups=subjects + 20 * number)
        mvdist.retrain(mvdist.RidgeCCA(4, shrinkage=0.1, scale=True), corpus, tmp_path / "models")
        assert len(mvdist.held_segments(corpus)) == n_held
