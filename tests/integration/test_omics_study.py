"""A study with batches, empty cells and absent views, from CSV files to reports."""

import numpy as np
import pandas as pd
import pytest

import mvdist
from mvdist.reporting import pictures

N_PATIENTS = 90


def write_files():
    """Write two views whose first five features share a subtype's effect.

    The genes have a factor of their own too, and a third of the patients lack the proteins.
    """
    rng, n = np.random.default_rng(0), N_PATIENTS
    samples = pd.DataFrame(
        {"batch": rng.choice(["east", "west"], n), "subtype": rng.choice(["basal", "luminal"], n)},
        pd.Index([f"synthetic-{number}" for number in range(n)], name="sample"),
    )
    samples.to_csv("samples.csv")
    shared = 3 * (samples["subtype"] == "basal") + rng.normal(size=n) / 2
    for feature, width, n_measured in (("gene", 60, n), ("protein", 30, 2 * n // 3)):
        values = rng.normal(size=(width, n)) + np.outer(rng.random(width), samples.batch == "west")
        values[:5] += np.outer(rng.choice([-1, 1], 5), shared)
        if feature == "gene":
            values[10:20] += rng.normal(size=n)
        values[rng.random(values.shape) < 0.05] = np.nan
        names = pd.Index([f"{feature}_{number}" for number in range(width)], name=feature)
        table = pd.DataFrame(values, names, samples.index).round(3)
        table.iloc[:, :n_measured].to_csv(f"{feature}s.csv")


@pytest.mark.slow
def test_a_study_keeps_every_patient_and_finds_what_was_planted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Rendering takes most of a report's time.
    monkeypatch.setattr(pictures.Figure, "draw", lambda *arguments, **options: None)
    write_files()
    study = mvdist.open_files(
        {"genes": "genes.csv", "proteins": "proteins.csv", "batch": "samples.csv#batch"},
        items={"genes": "columns", "proteins": "columns"},
        id="sample",
        label="samples.csv#subtype",
        categories="batch",
        missing="keep",
    )

    factors = mvdist.GroupFactorAnalysis(n_components=15, confounds="batch").fit(study)
    signature = mvdist.DIABLO(confounds="batch", preprocess="fill").fit(study)
    stable = mvdist.stability_selection(signature, study, n_resamples=50).stable["genes"]

    assert factors.n_rows_ == signature.n_rows_ == N_PATIENTS
    assert (factors.variance_explained() > 0).sum(axis=1).tolist() == [2, 1]
    headline = mvdist.report(factors, study, "factors.html").headline
    assert "The shared component holds on held-out rows" in headline
    assert stable
    assert set(stable) <= {f"gene_{number}" for number in range(5)}
    assert mvdist.report(signature, study, "signature.html").accuracy["accuracy"] > 0.9
    assert stable[0] in (tmp_path / "signature.html").read_text()
