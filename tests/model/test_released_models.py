"""A model of every kind, saved by a release, gives the answers that it gave under that release."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from tests.support.releases.archives import unpacked, versions
from tests.support.releases.model_rows import rows
from tests.support.releases.models import answers, case


@pytest.fixture(scope="module", params=versions("models"))
def release(request, tmp_path_factory):
    return unpacked("models", request.param, tmp_path_factory.mktemp("release"))


def test_every_model_gives_its_answers(release):
    names = [path.name for path in release.iterdir() if path.is_dir()]
    assert len(names) >= 33
    for name in names:
        with np.load(release / f"{name}.npz") as expected:
            actions = {key.split()[0] for key in expected.files if " " in key}
            assert actions
            found = answers(mvdist.load_model(release / name), rows(case(name)[2])[0], actions)
            for key, values in expected.items():
                assert_allclose(found[key], values, 1e-6, 1e-8, err_msg=f"{name}: {key}")


def test_a_model_of_0_2_shows_a_held_out_correlation_or_says_that_it_has_none(tmp_path):
    release = unpacked("models", "0.2.0", tmp_path)
    for name in set(mvdist.methods.SHARED_SPACES) & {path.name for path in release.iterdir()}:
        model = mvdist.load_model(release / name)
        expected = "cross-validated" if hasattr(model, "cv_correlations_") else "no held-out"
        assert expected in model._repr_html_()
        assert "held-out" in "".join(model_lines(model_facts(model, name)))


@pytest.mark.parametrize("name", ["RPSVM2V", "PSVM2V", "SVM2K", "ReducedSVM", "MKL"])
def test_a_classifier_without_a_calibration_asks_for_a_new_fit(name, tmp_path):
    release = unpacked("models", "0.2.0", tmp_path)
    with pytest.raises(mvdist.InputError, match="fit it again"):
        mvdist.load_model(release / name).predict_proba(rows("frames")[0])
