"""GroupFactorAnalysis beside mofapy2: filled cells, time and memory.

    pip install mofapy2
    python benchmarks/group_factors.py [tumours] [absent] [million] [shuffled]

`tumours` hides 20% of the cells of breast TCGA. `absent` draws 100,000 MNIST digits, adds noise,
and cuts them into three strips, each absent from about 30% of the rows. `million` has ten such
draws in a stored corpus, and runs mvdist alone. `shuffled` counts the shared factors of three
studies, as they are and with each view's rows shuffled. MVDIST_SHARED names the folder of the data.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table, report, side_by_side, use_own_blas_kernels

DATA = Path(os.environ["MVDIST_SHARED"]) / "data"
BATCH_ROWS = 100_000


def tumours():
    """Return the views, and the same with cells hidden."""
    data, rng = np.load(DATA / "breast_tcga/breast_tcga.npz"), np.random.default_rng(1)
    views = [data[f"{name}_train"].astype(float) for name in ("mrna", "mirna", "protein")]
    return views, [np.where(rng.random(view.shape) < 0.2, np.nan, view) for view in views]


def absent(seed=0):
    """Return three strips of 56 pooled pixels, and the same with views absent."""
    rng = np.random.default_rng(seed)
    images = np.load(DATA / "mnist/mnist.npz")["images_train"].reshape(-1, 14, 2, 14, 2)
    pooled = images.mean(axis=(2, 4), dtype=np.float32)[:, 1:13].reshape(-1, 168) / 255
    rows = pooled[rng.integers(len(pooled), size=BATCH_ROWS)]
    views = np.hsplit(rows + 0.1 * rng.standard_normal(rows.shape, np.float32), 3)
    lacks = rng.random((3, BATCH_ROWS)) < 0.3
    lacks[:, lacks.all(axis=0)] = False
    return views, [np.where(gap[:, None], np.nan, v) for gap, v in zip(lacks, views, strict=True)]


def fit_mvdist(gapped, n_factors):
    """Return the fit, and what gives its number of factors and filled views."""
    from mvdist import GroupFactorAnalysis

    def result(model):
        return model.n_components_, model.impute(gapped)

    return lambda: GroupFactorAnalysis(n_factors or "auto").fit(gapped), result


def fit_mofapy2(gapped, n_factors):
    from mofapy2.run.entry_point import entry_point

    def fit():
        with contextlib.redirect_stdout(io.StringIO()):
            mofa = entry_point()
            mofa.set_data_options()
            mofa.set_data_matrix([[view.astype(float)] for view in gapped])
            mofa.set_model_options(**({"factors": n_factors} if n_factors else {}))
            mofa.set_train_options(seed=0)
            mofa.build()
            mofa.run()
        return mofa.model.getExpectations()

    def result(expected):
        factors, pairs = expected["Z"]["E"], zip(expected["W"], gapped, strict=True)
        return factors.shape[1], [factors @ w["E"].T + np.nanmean(view, 0) for w, view in pairs]

    return fit, result


def contend(case, package, n_factors):
    views, gapped = globals()[case]()
    fit, result = globals()[f"fit_{package}"](gapped, int(n_factors))

    def judge(model):
        count, filled = result(model)
        errors = [(a - b)[np.isnan(c)] for a, b, c in zip(filled, views, gapped, strict=True)]
        return f"{count} factors, error {np.sqrt(np.mean(np.concatenate(errors) ** 2)):.4f}"

    report(fit, judge)


def contend_stored(corpus):
    import mvdist

    estimator = mvdist.GroupFactorAnalysis()
    report(
        lambda: estimator.fit(mvdist.open_corpus(corpus)),
        lambda model: (
            f"{model.n_rows_:,} rows, {model.n_components_} factors, {model.n_iter_} steps"
        ),
    )


def show(commands, reference, rounds):
    script = [sys.executable, __file__]
    results = side_by_side({name: script + more for name, more in commands.items()}, rounds)
    print_table(results, reference)
    print(*(f"{name}: {result.answer}" for name, result in results.items()), sep="\n")


def compare(case, counts, rounds):
    commands = {
        f"{package}, {count or 'default'}": ["--contend", case, package, count]
        for package in counts
        for count in counts[package]
    }
    show(commands, "mofapy2, default", rounds)


def store(corpus):
    import mvdist

    for seed in range(10):
        mvdist.ingest(corpus, absent(seed)[1])


def million():
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, as a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--store", f"{folder}/corpus"], check=True)
        show({"mvdist": ["--stored", f"{folder}/corpus"]}, "mvdist", 1)


def shuffled(n_draws=30):
    from mvdist import GroupFactorAnalysis

    def n_shared(views):
        return ((GroupFactorAnalysis().fit(views).variance_explained() > 0).sum() > 1).sum()

    def read(path, names, **options):
        return [pd.read_csv(DATA / path.format(name), **options).to_numpy() for name in names]

    studies = {
        "breast TCGA": tumours()[0],
        "multidrug": read("multidrug/multidrug_{}.csv", ("abc", "compound"), index_col=0),
        "nutrimouse": read("nutrimouse/{}.csv", ("gene", "lipid")),
    }
    print(f"| Study | Shared factors | Shuffles with any, of {n_draws} |\n|---|---|---|")
    for study, views in studies.items():
        draws = map(np.random.default_rng, range(n_draws))
        false = sum(n_shared(list(map(rng.permutation, views))) > 0 for rng in draws)
        print(f"| {study} | {n_shared(views)} | {false} |", flush=True)


if __name__ == "__main__":
    use_own_blas_kernels()
    cases = sys.argv[1:] or ["tumours", "absent", "million", "shuffled"]
    if part := {"--contend": contend, "--store": store, "--stored": contend_stored}.get(cases[0]):
        sys.exit(part(*cases[1:]))
    if "tumours" in cases:
        compare("tumours", {"mofapy2": (0, 25), "mvdist": (0, 10)}, 3)
    if "absent" in cases:
        compare("absent", {"mofapy2": (0,), "mvdist": (0, 10)}, 1)
    if "million" in cases:
        million()
    if "shuffled" in cases:
        shuffled()
