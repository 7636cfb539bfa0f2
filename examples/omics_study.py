"""An omics study, from CSV files to a report.

    python examples/omics_study.py [GENES.csv METABOLITES.csv SAMPLES.csv]

Each file has a row for each sample, and its id in the column "sample". SAMPLES.csv also has the
columns "family", "condition" and "age". Without files, synthetic ones are made, in which the two
views share two factors and an effect of age.
"""

import sys

import numpy as np
import pandas as pd

import mvdist


def write_synthetic_files() -> list[str]:
    rng, n = np.random.default_rng(0), 150
    samples = pd.DataFrame(
        {"family": np.arange(n) // 3, "condition": rng.choice(["control", "treated"], n)},
        pd.Index([f"synthetic-{number}" for number in range(n)], name="sample"),
    ).assign(age=rng.integers(20, 80, n))
    factors = rng.normal(size=(n, 2)) * [1, 0.8]
    factors[:, 0] += 2 * (samples["condition"] == "treated")
    tables = {}
    for name, width in (("gene", 200), ("metabolite", 40)):
        values = rng.normal(size=(n, width)) + np.outer(samples["age"] / 30, rng.random(width))
        values[:, :10] += np.outer(factors[:, 0], rng.uniform(0.4, 1, 10) * rng.choice([-1, 1], 10))
        values[:, 10:20] += np.outer(factors[:, 1], rng.uniform(0.6, 1, 10))
        columns = [f"{name}_{number}" for number in range(width)]
        tables[f"synthetic_{name}s.csv"] = pd.DataFrame(values, samples.index, columns).round(3)
    tables["synthetic_samples.csv"] = samples
    for path, table in tables.items():
        table.to_csv(path)
    return list(tables)


paths = sys.argv[1:] or write_synthetic_files()
genes, metabolites, samples = (pd.read_csv(path, index_col="sample") for path in paths)
views = {"genes": genes, "metabolites": metabolites, "age": samples[["age"]]}

# Age is regressed out of both views, and a family is never split by a validation.
model = mvdist.RidgeCCA(n_components=4, confounds="age").fit(views, groups=samples["family"])
print(model.summary().round(2).to_string(), end="\n\n")
first = model.loadings()["genes"][0]
print(first.sort_values(key=abs, ascending=False).head().round(2).to_string(), end="\n\n")

# No samples were set aside, so the report refits on folds of families to see what holds.
finding = mvdist.report(model, views, "omics.html", samples["condition"], groups=samples["family"])
print(finding, f"Report: {finding.path}", sep="\n")
