"""Components that rest on a code for a missing value, or on the means of a few runs of rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine

import mvdist
from mvdist.engine.row_order import corpus_order


def with_gaps(codes=(-999, -999), n_rows=300):
    """Unrelated views, with codes in half of the cells of the same 15% of the rows."""
    rng = np.random.default_rng(0)
    views, has_gaps = rng.normal(size=(2, n_rows, 6)), rng.random((n_rows, 1)) < 0.15
    for view, code in zip(views, codes, strict=True):
        view[has_gaps & (rng.random(view.shape) < 0.5)] = code
    return list(views)


def visits(seed=0, shared=0.0, n_visits=15):
    """Eight subjects' consecutive visits. The views share nothing but a factor of this size."""
    rng = np.random.default_rng(seed)
    subjects = np.arange(8 * n_visits) // n_visits
    views = rng.normal(size=(2, 8, 10))[:, subjects] + rng.normal(size=(2, len(subjects), 10))
    return list(views + shared * rng.normal(size=(len(subjects), 1))), subjects


@pytest.mark.parametrize("codes", [(-999, -999), (-99.9, 9999)])
@pytest.mark.parametrize("form", [np.asarray, np.float32])
def test_codes_in_bare_arrays_are_named(codes, form, tmp_path):
    model = mvdist.RidgeCCA(1).fit([form(view) for view in with_gaps(codes)])
    (caution,) = model.cautions_
    assert (caution.kind, caution.names) == ("codes", tuple(sorted(set(codes))))
    assert caution.strength > 0.95
    model.save(tmp_path / "model")
    assert f"cells that equal {codes[0]}" in repr(mvdist.load_model(tmp_path / "model").summary())


def test_codes_are_found_in_sparse_views_and_in_a_sample_of_many_rows():
    for views in (map(sparse.csr_array, with_gaps()), with_gaps(n_rows=12_000)):
        assert [caution.kind for caution in mvdist.CCA(1).fit(list(views)).cautions_] == ["codes"]


def test_a_code_that_the_component_does_not_use_gives_no_caution():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 300, 6)) + rng.normal(size=(300, 1))
    x[rng.random(300) < 0.15, 0] = -999
    assert not mvdist.CCA(1).fit([x, y]).cautions_


@pytest.mark.parametrize("n_visits", [15, 400])
def test_a_few_subjects_are_named_by_the_fit(n_visits):
    (caution,) = mvdist.RidgeCCA(1).fit(visits(n_visits=n_visits)[0]).cautions_
    assert caution.kind == "runs"
    np.testing.assert_allclose(caution.names, n_visits * np.arange(8), atol=n_visits / 10)


def test_subjects_are_found_by_the_order_of_the_rows_and_not_of_their_ids(tmp_path):
    ids = [f"visit{number}" for number in np.random.default_rng(0).permutation(120)]
    frames = dict(zip("xy", (pd.DataFrame(view, ids) for view in visits()[0]), strict=True))
    (caution,) = mvdist.CCA(1).fit(mvdist.ingest(tmp_path / "corpus", frames)).cautions_
    assert caution.names[:2] == (ids[0], ids[15])


def test_the_order_of_computed_rows_costs_no_call_of_their_function():
    views, calls = visits()[0], []

    def rows(start, stop):
        calls.append(start)
        return [view[start:stop] for view in views]

    corpus = mvdist.from_function(rows, 120, block_rows=50)
    sample = corpus.first_rows(120).take(np.arange(120)[::-7])
    calls.clear()
    assert corpus_order(sample, corpus).tolist() == list(range(18))[::-1]
    assert not calls


def test_a_permutation_test_names_the_runs_once_unless_they_are_given():
    views, subjects = visits()
    result = mvdist.permutation_test(mvdist.RidgeCCA(1), views, 19)
    assert repr(result).count("rests on the means of 8 runs") == 1
    result = mvdist.permutation_test(mvdist.RidgeCCA(1), views, 19, groups=subjects)
    assert "runs of" not in repr(result)


def test_runs_that_are_known_give_no_caution():
    views, subjects = visits()
    assert not mvdist.RidgeCCA(1).fit(views, groups=subjects).cautions_
    assert not mvdist.ClusterCCA(1).fit(views, subjects).cautions_


@pytest.mark.parametrize(
    "views",
    [
        np.split(load_iris().data, 2, axis=1),
        np.array_split(load_wine().data, 2, axis=1),
        visits(shared=0.7)[0],
    ],
)
def test_sorted_classes_within_which_the_views_agree_give_no_caution(views):
    assert not mvdist.RidgeCCA(2).fit(views).cautions_


def test_a_summary_of_two_views_prints_as_one_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    sepals, petals = np.split(load_iris().data, 2, axis=1)
    text = repr(mvdist.CCA(2).fit({"sepals": sepals, "petals": petals}).summary())
    assert text.count("component ") == 1
    assert " 0.941 " in text
