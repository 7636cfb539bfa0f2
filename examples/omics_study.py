"""A multi-omics study, from CSV files to reports.

    python examples/omics_study.py [SAMPLES.csv BLOCK.csv BLOCK.csv ...]

SAMPLES.csv has a row for each patient, with the columns "sample", "batch" and "subtype". Each block
has a row for each feature and a column for each sample that it measured, and may have empty cells.
Without files, synthetic ones are made. The results go into the current folder.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mvdist


def write_synthetic_files() -> list[str]:
    """Write two blocks that share a subtype's effect. The genes have a factor of their own too."""
    rng, n = np.random.default_rng(0), 90
    samples = pd.DataFrame(
        {"batch": rng.choice(["east", "west"], n), "subtype": rng.choice(["basal", "luminal"], n)},
        pd.Index([f"synthetic-{number}" for number in range(n)], name="sample"),
    )
    shared = 3 * (samples["subtype"] == "basal") + rng.normal(size=n) / 2
    tables = {"synthetic_samples.csv": samples}
    for feature, width, n_measured in (("gene", 60, n), ("protein", 30, 2 * n // 3)):
        values = rng.normal(size=(width, n)) + np.outer(rng.random(width), samples.batch == "west")
        values[:5] += np.outer(rng.choice([-1, 1], 5), shared)
        if feature == "gene":
            values[10:20] += rng.normal(size=n)
        values[rng.random(values.shape) < 0.05] = np.nan
        names = pd.Index([f"{feature}_{number}" for number in range(width)], name=feature)
        block = pd.DataFrame(values, names, samples.index).round(3)
        tables[f"synthetic_{feature}s.csv"] = block.iloc[:, :n_measured]
    for path, table in tables.items():
        table.to_csv(path)
    return list(tables)


samples, *block_paths = sys.argv[1:] or write_synthetic_files()
blocks = {Path(path).stem: path for path in block_paths}

# The files are joined on the samples' names. Patients who lack a block stay, as do empty cells.
study = mvdist.open_files(
    blocks | {"batch": f"{samples}#batch"},
    items=dict.fromkeys(blocks, "columns"),
    id="sample",
    label=f"{samples}#subtype",
    categories="batch",
    missing="keep",
)

# Which factors, of up to 15, do the blocks share, and which are a block's own?
factors = mvdist.GroupFactorAnalysis(n_components=15, confounds="batch").fit(study)
print(f"{factors.n_components_} factors in {factors.n_rows_} of {len(study)} patients")
shares = factors.variance_explained().T.rename(index=lambda position: position + 1)
print("Variance explained, %:", (100 * shares).round(1), sep="\n", end="\n\n")

# Which few features tell the subtypes apart? Filling is part of the model, and of each refit.
signature = mvdist.DIABLO(confounds="batch", preprocess="fill").fit(study)
print(f"DIABLO on {signature.n_rows_} patients: held-out error rate {signature.cv_error_:.1%}")

# Which of those features would other patients give again?
stability = mvdist.stability_selection(signature, study, n_resamples=50)
stability.to_frame().to_csv("stability.csv", index=False)
print(stability, end="\n\n")

# No patients were set aside, so each report refits on folds to see what holds.
for model, path in ((factors, "factors.html"), (signature, "signature.html")):
    finding = mvdist.report(model, study, path)
    print(finding.headline, f"Report: {finding.path}", sep="\n")
