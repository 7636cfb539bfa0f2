"""Files opened with missing="mean" are scored with the means of the fit, not their own."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist.cli.main import commands
from mvdist.methods import CLASSIFIERS, SHARED_SPACES
from tests.support import classifiers
from tests.support import shared_spaces as spaces

pytestmark = pytest.mark.filterwarnings("ignore::mvdist.errors.MvdistWarning")
X, Y = (pd.DataFrame(view).add_prefix(name) for name, view in (("x", spaces.X), ("y", spaces.Y)))


def with_gaps(rows, means):
    """Some rows with two empty cells, and the same with the means in them."""
    gaps, filled = np.array(rows, float), np.array(rows, float)
    for row, column in ((0, 1), (-1, 0)):
        gaps[row, column], filled[row, column] = np.nan, means[column]
    return gaps, filled


@pytest.mark.parametrize("method", SHARED_SPACES)
def test_every_shared_space(method, tmp_path):
    gaps, filled = with_gaps(spaces.X[:6] + 1, spaces.X.mean(axis=0))
    np.save(tmp_path / "x.npy", gaps)
    spaces.fitted(method).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    scores = model.transform(mvdist.open_files({"view0": tmp_path / "x.npy"}, missing="mean"))
    # A model of missing cells has a better estimate of them than the mean.
    expected = gaps if model.tags.missing_cells else filled
    assert_allclose(scores["view0"], model.transform([expected, None])[0], atol=1e-8)


@pytest.mark.parametrize("method", sorted(CLASSIFIERS.keys() - classifiers.NETWORKS))
def test_every_classifier(method, tmp_path):
    model, (views, _) = classifiers.fitted(method), classifiers.rows(method)
    gaps, filled = with_gaps(views["a"][1:3], views["a"].mean(axis=0))
    np.savez(tmp_path / "new.npz", a=gaps, b=views["b"][1:3])
    files = mvdist.open_files({view: f"{tmp_path}/new.npz#{view}" for view in "ab"}, missing="mean")
    expected = model.decision_function({"a": filled, "b": views["b"][1:3]})
    assert_allclose(model.decision_function(files), expected, atol=1e-8)


@pytest.mark.parametrize("n_rows", [1, 2, 30])
def test_a_score_ignores_the_other_rows_and_the_order_of_the_columns(n_rows, tmp_path):
    model = mvdist.RidgeCCA(2).fit({"x": X, "y": Y})
    new = X[:n_rows] + 2
    new.loc[0, "x1"] = np.nan
    new.iloc[:, ::-1].to_csv(tmp_path / "x.csv", index=False)
    scores = model.transform(mvdist.open_files({"x": tmp_path / "x.csv"}, missing="mean"))
    assert_allclose(scores["x"], model.transform({"x": new.fillna(X.mean())})["x"])


def test_sparse_rows_and_confounds(tmp_path):
    model = mvdist.RidgeCCA(1, confounds="c")
    c = np.random.default_rng(0).normal(3, size=(len(X), 2))
    model.fit({"x": spaces.X, "y": spaces.Y, "c": c})
    x_gaps, x_filled = with_gaps(spaces.X[:5], spaces.X.mean(axis=0))
    c_gaps, c_filled = with_gaps(c[:5], c.mean(axis=0))
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(x_gaps))
    np.save(tmp_path / "c.npy", c_gaps)
    files = mvdist.open_files({"x": tmp_path / "x.npz", "c": tmp_path / "c.npy"}, missing="mean")
    expected = model.transform({"x": x_filled, "c": c_filled})["x"]
    assert_allclose(model.transform(files)["x"], expected)


@pytest.mark.parametrize("command", ["transform", "match", "evaluate", "predict"])
def test_every_command_that_scores(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = mvdist.CCAClustering() if command == "predict" else mvdist.RidgeCCA(2)
    model.fit({"x": X, "y": Y}).save("model")
    new = (X[:40] + 3).mask(np.random.default_rng(0).random(X[:40].shape) < 0.2)
    for name, frame in (("gaps", new), ("filled", new.fillna(X.mean())), ("y", Y[:40] + 1)):
        frame.to_csv(f"{name}.csv", index=False)

    def output(name):
        arguments = [command, "model", f"x={name}.csv", "y=y.csv", "--missing", "mean"]
        result = CliRunner().invoke(commands, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    if command == "evaluate":
        assert output("gaps") == output("filled")
    else:
        pd.testing.assert_frame_equal(
            *(pd.read_csv(io.StringIO(output(name))) for name in ("gaps", "filled"))
        )
