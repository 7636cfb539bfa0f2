"""GCCA's criteria and RGCCA, against R's answers, a generic optimiser and dense definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import mvdist
from mvdist import GCCA, RGCCA, InputError, MvdistWarning
from tests.support.assertions import assert_same_model, assert_same_up_to_sign
from tests.support.dense import centred, pair_correlations, qr_correlations, shrunk_covariance
from tests.support.views import linked_views

RUSSETT = {
    "agriculture": ["gini", "farm", "rent"],
    "industry": ["gnpr", "labo"],
    "politics": ["inst", "ecks", "death", "demostab", "dictator"],
}
# What each criterion minimises, and the sign with which `objective_` holds that.
LOSSES = {
    "sumcor": (lambda phi: len(phi) - phi.sum(), -1),
    "ssqcor": (lambda phi: len(phi) - np.square(phi).sum(), -1),
    "genvar": (np.linalg.det, 1),
    "minvar": (lambda phi: np.linalg.eigvalsh(phi)[0], 1),
    "maxvar": (lambda phi: -np.linalg.eigvalsh(phi)[-1], -1),
}


@pytest.fixture(scope="module")
def blocks(oracle_table):
    russett = oracle_table("russett")
    mfeat = ("fou", "fac", "kar", "pix", "zer", "mor")
    return {name: russett[columns].to_numpy() for name, columns in RUSSETT.items()} | {
        name: oracle_table(f"mfeat_{name}").to_numpy() for name in mfeat
    }


@pytest.mark.filterwarnings("ignore:.*'superblock' correlate perfectly")
@pytest.mark.parametrize(("data", "n_cases"), [("russett", 21), ("mfeat", 9)])
def test_rgcca_gives_the_criterion_of_r(oracle, blocks, data, n_cases):
    cases = oracle(f"rgcca_mixomics_{data}")["cases"]
    assert len(cases) == n_cases
    for case in cases:
        views = {name: blocks[name] for name in case["blocks"] if name != "superblock"}
        if case["superblock"]:
            views["superblock"] = np.hstack(list(views.values()))
        model = RGCCA(
            case["n_components"],
            connection=case["connection"],
            scheme=case["scheme"],
            scale_blocks=case["divide_block_by_sqrt_width"],
            shrinkage=case["tau"][0],
            scale=True,
        ).fit(views)
        expected = np.where(case["agrees"], case["criterion"], case["numpy_best_criterion"])
        assert_allclose(model.criterion_, expected, rtol=0, atol=1e-6, err_msg=case["name"])
        for view, values in views.items():
            units = values.std(axis=0, ddof=1)
            units *= np.sqrt(len(units)) if case["divide_block_by_sqrt_width"] else 1
            first = np.array(case["weights"][view])[:, :1] / units[:, None]
            assert_same_up_to_sign(model.weights_[view][:, :1], first, 1e-5)


def test_rgcca_defaults_give_the_figures_that_the_r_package_records(oracle, oracle_table):
    table = oracle_table("russett")
    cases = [case for case in oracle("rgcca_published_russett")["cases"] if len(case["tau"]) == 1]
    assert len(cases) == 3
    for case in cases:
        views = [
            table[columns]
            for columns in (RUSSETT | {"politics": case["politics_columns"]}).values()
        ]
        model = RGCCA(1, shrinkage=case["tau"][0], scale=True).fit(views)
        assert model.criterion_[0] == pytest.approx(case["published_criterion"], abs=5e-4)


@pytest.mark.parametrize("criterion", ["sumcor", "ssqcor"])
def test_gcca_gives_the_criterion_of_r(oracle, blocks, criterion):
    for data in ("russett", "mfeat"):
        (case,) = (c for c in oracle(f"rgcca_mixomics_{data}")["cases"] if c["name"] == criterion)
        model = GCCA(criterion=criterion, shrinkage=0).fit(
            [blocks[name] for name in case["blocks"]]
        )
        assert_allclose(model.objective_, case["criterion"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("shrinkage", [(0.3, 0.0, 1.0), (1e-14, 1e-9, 0.5)])
def test_later_rgcca_components_are_the_first_of_the_regressed_rows(shrinkage):
    views = [centred(view) for view in linked_views(200, (6, 5, 4))]
    options = {"shrinkage": shrinkage, "scale": False, "scale_blocks": False}
    model = RGCCA(4, **options).fit(views)
    scores = model.transform(views)
    for component in range(4):
        first = RGCCA(1, **options).fit(views)
        assert first.criterion_[0] == pytest.approx(model.criterion_[component], rel=1e-6)
        first_scores = first.transform(views)
        for found, expected in zip(scores, first_scores, strict=True):
            assert_same_up_to_sign(found[:, [component]], expected, 1e-5)
        views = [x - t @ np.linalg.lstsq(t, x)[0] for x, t in zip(views, first_scores, strict=True)]


@pytest.mark.parametrize("criterion", LOSSES)
def test_two_views_give_cca(criterion):
    views = linked_views()
    model = GCCA(4, criterion=criterion, shrinkage=0).fit(views)
    assert_allclose(model.correlations_, qr_correlations(*views)[:4], atol=1e-9)


@pytest.mark.parametrize("criterion", LOSSES)
def test_a_generic_optimiser_reaches_the_same_criterion(criterion):
    views, (loss, sign) = linked_views(120, (3, 3, 2, 3), noise=2), LOSSES[criterion]
    model = GCCA(criterion=criterion, shrinkage=0).fit(views)
    scores, rng = np.array(model.transform(views)), np.random.default_rng(0)
    bases = [linalg.orth(centred(view)) for view in views]
    for component in range(1 if criterion == "maxvar" else 2):
        joint = linalg.block_diag(*(np.ones((1, basis.shape[1])) for basis in bases))
        gram = np.hstack(bases).T @ np.hstack(bases)

        def of(flat, joint=joint, gram=gram):
            unit = joint * flat / np.linalg.norm(joint * flat, axis=1, keepdims=True)
            return loss(unit @ gram @ unit.T)

        least = min(optimize.minimize(of, rng.normal(size=len(gram))).fun for _ in range(4))
        assert sign * model.objective_[component] == pytest.approx(least, abs=1e-7)
        assert loss(np.corrcoef(scores[:, :, component])) == pytest.approx(least, abs=1e-7)
        bases = [
            basis @ linalg.null_space(view_scores[None, :, component] @ basis)
            for basis, view_scores in zip(bases, scores, strict=True)
        ]


@pytest.mark.parametrize("criterion", ["genvar", "minvar"])
def test_shrinkage_in_large_units_keeps_the_criterion_in_range(criterion):
    views = [100 * view for view in linked_views(widths=(6, 5, 4))]
    model = GCCA(criterion=criterion, shrinkage=1, scale=False).fit(views)
    assert ((model.objective_ > 0) & (model.objective_ < 1)).all()


@pytest.mark.parametrize("model", [GCCA(criterion="genvar"), GCCA(criterion="minvar"), RGCCA()])
def test_three_views_agree_in_sign_under_any_chunking(model):
    views = linked_views(1200, (6, 5, 4))
    whole = mvdist.make_estimator(type(model).__name__, model.get_params()).fit(views)
    assert_same_model(model.fit(mvdist.as_corpus([v[::-1] for v in views], block_rows=70)), whole)
    assert (np.corrcoef(np.array(model.transform(views))[:, :, 0]) > 0.5).all()
    assert_allclose(model.cv_correlations_, model.correlations_, atol=0.05)


@pytest.mark.parametrize("model", [GCCA(criterion="sumcor"), RGCCA()])
def test_an_unconverged_ascent_warns_and_a_narrow_view_limits_it(model):
    model.set_params(shrinkage=0)
    with pytest.warns(MvdistWarning, match="kept 1 of the 2 .* 'view1' has rank 1"):
        model.fit(linked_views(widths=(6, 1, 4)))
    with pytest.warns(MvdistWarning, match="did not converge in 2 iterations"):
        model.set_params(max_iter=2).fit(linked_views(widths=(6, 5, 4), noise=9))


def test_a_connection_is_read_by_name_and_saved(tmp_path):
    views = dict(zip("abc", linked_views(widths=(6, 5, 4)), strict=True))
    matrix = [[0, 0, 1], [0, 0, 2], [1, 2, 0]]
    expected = RGCCA(connection=matrix, shrinkage=0).fit(views)
    table = pd.DataFrame(matrix, [*"abc"], [*"abc"]).iloc[::-1]
    for connection in (table, {"c": {"a": 1, "b": 2}}):
        RGCCA(connection=connection, shrinkage=0).fit(views).save(tmp_path)
        assert_same_model(mvdist.load_model(tmp_path).fit(views), expected)


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ([[0, 1], [1, 0]], "a row for each of the views"),
        (np.triu(np.ones((3, 3)), 1), "symmetric"),
        (np.eye(3) - 1, "negative"),
        (np.ones((3, 3)), "diagonal"),
        ({"view0": {"view1": 1}}, "'view2' cut off from 'view0'"),
        ({"view0": {"veiw1": 1}}, "names 'veiw1'"),
    ],
)
def test_a_bad_connection_is_explained(connection, message):
    with pytest.raises(InputError, match=message):
        RGCCA(connection=connection).fit(linked_views(widths=(6, 5, 4)))


def without_one_view(views, seed=0):
    lacks = np.random.default_rng(seed).integers(len(views), size=len(views[0]))
    return [np.where((lacks == v)[:, None], np.nan, view) for v, view in enumerate(views)]


def overlap_correlations(scores):
    pairs = [(scores[i], scores[j]) for i, j in [(0, 1), (0, 2), (1, 2)]]
    both = [~np.isnan(a + b)[:, 0] for a, b in pairs]
    found = [pair_correlations([a[k], b[k]]) for (a, b), k in zip(pairs, both, strict=True)]
    return np.mean(found, axis=0)


def test_maxvar_on_partial_rows_equals_the_rows_by_rows_definition():
    views = without_one_view([view + 1e6 for view in linked_views(90, (6, 5, 4))])
    rows = [np.nan_to_num(view - np.nanmean(view, axis=0)) for view in views]
    inverses = [np.linalg.inv(shrunk_covariance(view, 0.2)) for view in rows]
    values, vectors = np.linalg.eigh(
        sum(view @ inverse @ view.T for view, inverse in zip(rows, inverses, strict=True)) / 89
    )
    model = GCCA(partial_rows=True, shrinkage=0.2, scale=False)
    model.fit(mvdist.as_corpus(views, block_rows=7))
    assert (model.n_rows_, model.n_rows_left_out_) == (90, 0)
    assert_allclose(model.objective_, values[:-3:-1])
    for weights, view, inverse in zip(model.weights_.values(), rows, inverses, strict=True):
        assert_same_up_to_sign(weights, inverse @ view.T @ vectors[:, :-3:-1] / np.sqrt(89))
    assert_allclose(model.correlations_, overlap_correlations(model.transform(views)))


@pytest.mark.slow
def test_partial_rows_are_validated_where_views_meet():
    views = linked_views(6000, (12, 10, 8), noise=4)
    model = GCCA(partial_rows=True).fit(without_one_view([view[:1500] for view in views]))
    assert_allclose(
        model.cv_correlations_, model.correlations([v[1500:] for v in views]), atol=0.06
    )
    noise = without_one_view(list(np.random.default_rng(0).normal(size=(3, 200, 30))))
    assert np.abs(GCCA(partial_rows=True).fit(noise).cv_correlations_).max() < 0.15


def test_partial_rows_add_nothing_to_complete_rows_and_need_links():
    views = linked_views(1100, (6, 5, 4))
    assert_same_model(GCCA(partial_rows=True).fit(views), GCCA().fit(views))
    views[0][:5] = views[1][:5] = np.nan
    with pytest.warns(MvdistWarning, match="left out 5 of"):
        GCCA(partial_rows=True).fit(views)
    views[2][5:] = np.nan
    with pytest.raises(InputError, match="'view2' cut off"):
        GCCA(partial_rows=True).fit(views)
    with pytest.raises(InputError, match="needs criterion='maxvar'"):
        GCCA(criterion="sumcor", partial_rows=True).fit(views)
