"""`mvdist fit` chooses the components, and `predict` and `export` give predicted views."""

import numpy as np
import pandas as pd
from click.testing import CliRunner

import mvdist
from mvdist.cli.main import commands
from tests.support.retraining import batch


def test_from_files_to_a_predicted_view(tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert not result.exit_code, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    views = {view: rows.add_prefix(view) for view, rows in batch(0, noise=0.2).items()}
    for view, rows in views.items():
        rows.to_csv(f"{view}.csv")
    files = ("x=x.csv", "y=y.csv", "--id", "id")
    assert "More components would hold" in run("fit", *files, "--out", "two", "-k", "2")
    run("fit", *files, "--out", "model")
    model = mvdist.load_model("model")
    assert (model.n_components, model.n_components_) == ("auto", 3)

    expected = model.predict({"x": views["x"]})
    run("predict", "model", "x=x.csv", "--id", "id", "--out", "absent.csv")
    run("predict", "model", *files, "--target", "y", "--out", "named.csv")
    for path in ("absent.csv", "named.csv"):
        written = pd.read_csv(path, index_col="id").sort_index()
        pd.testing.assert_frame_equal(written, expected, check_index_type=False)

    run("export", "model", "--target", "y", "--out", "model.npz")
    with np.load("model.npz") as arrays:
        exported = (views["x"] - arrays["x_mean"]) @ arrays["x_matrix"] + arrays["y_offset"]
    np.testing.assert_allclose(exported, expected)
