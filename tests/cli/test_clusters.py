"""`mvdist fit` describes a clustering, and `predict` writes it."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from mvdist.cli.main import commands


@pytest.mark.parametrize(
    ("method", "title"),
    [("CCAClustering", "Clusters:"), ("MultiviewSpectralClustering", "Clusters, from the joint")],
)
def test_from_files_to_clusters(tmp_path, monkeypatch, method, title):
    def run(*arguments):
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert not result.exit_code, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    rng, is_second = np.random.default_rng(0), np.arange(80) % 4 == 0
    # A second factor holds on held-out rows, but n_components="auto" would not keep it.
    shared = np.c_[20 * is_second, rng.normal(size=80)]
    for view in "xy":
        rows = pd.DataFrame(shared + 0.3 * rng.normal(size=(80, 2))).add_prefix(view)
        rows.to_csv(f"{view}.csv", index_label="id")
    files = ("x=x.csv", "y=y.csv", "--id", "id")
    output = run("fit", *files, "--method", method, "--set", "n_clusters=2", "--out", "model")
    assert all(text in output for text in (title, "25.0%", "75.0%"))
    assert "More components would hold" not in output
    run("predict", "model", *files, "--out", "clusters.csv")
    clusters = pd.read_csv("clusters.csv", index_col="id")["cluster"].sort_index()
    assert (clusters == clusters[0]).tolist() == is_second.tolist()
