"""How often tests and reports find what is not there, and what is; and intervals' coverage.

    python benchmarks/inference_calibration.py [designs|methods|coverage] [--sets 400] [--only WORD]

"designs" gives one table for every study design, and each cell says how many data sets it had. The
report's verdict comes from `find`, which is `report` without the page. Tuning takes twenty times as
long as the rest of a fit, so the columns "by default" and the refitted test get fewer data sets
than --sets, and the others have fixed settings.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import dask
import numpy as np
from study_designs import CORRELATION, Study

import mvdist
from mvdist import RGCCA, InputError, RidgeCCA
from mvdist.inference.finding import find
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.methods import SHARED_SPACES

LEVEL, N_PERMUTATIONS, N_DRAWS = 0.05, 19, 100
WIDE, SERIES = Study(widths=(200, 30)), Study(300, (10, 10), autocorrelation=0.9)
COPIES, BATCHES = Study(60, (100, 100), replicate_noise=0), Study(100, (150, 150), n_batches=10)
WALKS = replace(SERIES, autocorrelation=1)
TWINS = replace(WIDE, families=True, n_confounds=5)
DESIGNS = {
    "Normal noise": Study(),
    "A noisy site": replace(WIDE, noisy_site=True),
    "Heavy rows": Study(300, (10, 10), heavy_rows=True),
    "Twins and siblings, confounds": TWINS,
    "Series": SERIES,
    "Random walks": WALKS,
    "Rounded copies": COPIES,
    "Replicates": replace(COPIES, replicate_noise=0.3),
    "Batches regressed out": BATCHES,
    "A star with related ends": Study(widths=(8, 8, 3), related_ends=True),
    "Omics and a shuffled outcome": Study(widths=(60, 30, 3), related_ends=True, has_outcome=True),
    "Mixed: twins, site, heavy rows": replace(TWINS, noisy_site=True, heavy_rows=True),
    "Mixed: series, heavy rows": replace(SERIES, heavy_rows=True),
    "Mixed: random walks, heavy rows": replace(WALKS, heavy_rows=True),
    "Mixed: noisy series, heavy rows": replace(
        SERIES, autocorrelation=0.98, measurement_noise=0.5, heavy_rows=True
    ),
    "Mixed: long and no memory, heavy rows": replace(
        SERIES, autocorrelation=(0.98, 0), heavy_rows=True
    ),
    "Mixed: random walks, site, heavy rows": replace(WALKS, noisy_site=True, heavy_rows=True),
    "Mixed: series, site, twins": replace(SERIES, noisy_site=True, families=True),
    "Mixed: series, replicates": replace(SERIES, n_rows=150, replicate_noise=0.13),
    "Mixed: replicates, heavy rows": replace(COPIES, replicate_noise=0.3, heavy_rows=True),
    "Mixed: batches, site, heavy rows": replace(BATCHES, noisy_site=True, heavy_rows=True),
    "Skewed: log-normal": Study(values="log-normal"),
    "Skewed: log-normal, heavy rows": Study(values="log-normal", heavy_rows=True),
    "Skewed: counts, site": Study(values="counts", noisy_site=True),
    "Skewed: sparse": Study(values="sparse"),
    "Skewed: sparse, heavy rows": Study(values="sparse", heavy_rows=True),
    "A factor": Study(n_factors=1),
    "A factor, heavy rows": Study(n_factors=1, heavy_rows=True),
    "A factor, twins, site": Study(240, n_factors=1, families=True, noisy_site=True),
    "A factor, series": replace(SERIES, n_factors=1),
    "A factor, series, heavy rows": replace(SERIES, n_factors=1, heavy_rows=True),
}
COVERED = {
    "A factor": Study(n_factors=1),
    "A factor, twins, confounds": Study(n_factors=1, families=True, n_confounds=5),
    "A factor, series": Study(600, n_factors=1, autocorrelation=0.8),
}
STAR = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


class RefittedRidge(RidgeCCA):
    """A subclass declares no problem, so the test refits it."""


class RefittedRGCCA(RGCCA):
    """The same for three views."""


def estimator_for(study, refitted=False, tuned=True):
    settings = {} if tuned else {"shrinkage": 0.5, "scale": True}
    if study.related_ends:
        return (RefittedRGCCA if refitted else RGCCA)(1, connection=STAR, **settings)
    return (RefittedRidge if refitted else RidgeCCA)(study.n_factors + 1, **settings)


def data_sets(study, count, seed):
    """Yield the views by name, the name of any confounds among them, and any groups."""
    for number in range(count):
        views, confounds, groups = study.draw(np.random.default_rng([seed, number]))
        named = {f"view{index}": view for index, view in enumerate(views)}
        if confounds is None:
            yield named, None, groups
        else:
            yield named | {"confounds": confounds}, "confounds", groups


def n_significant(estimator, data, seed, labels=None):
    """This is `permutation_test` without the fit from which it takes only the correlations."""
    rows = ResampledRows.read(estimator, *data, seed, labels)
    pvalues, _ = stepwise_pvalues(rows, getattr(estimator, "n_components", 1), N_PERMUTATIONS, seed)
    return np.sum(pvalues <= LEVEL)


def fitted(estimator, data):
    views, confounds, groups = data
    return estimator.set_params(confounds=confounds).fit(views, groups=groups)


def by_test(study, data, seed, refitted=False, tuned=False):
    return n_significant(estimator_for(study, refitted, tuned), data, seed)


def by_report(study, data, seed, tuned=False):
    model = fitted(estimator_for(study, tuned=tuned), data)
    return find(model, data[0], groups=data[2]).n_holding


def first_cv_correlation(study, data, seed):
    return getattr(fitted(estimator_for(study), data), "cv_correlations_", [np.nan])[0]


def by_wilks(study, data, seed):
    """Return None if it refuses the rows."""
    views, confounds, groups = data
    try:
        return mvdist.wilks_test(mvdist.as_corpus(views, groups=groups), confounds).n_significant()
    except InputError:
        return None


def rates(counts, n_factors):
    """The share of data sets with too many components, and in brackets with all the real ones.

    A count of None, for a refusal or for rows that cannot tell, is no finding.
    """
    n_refused, counts = counts.count(None), np.array([count or 0 for count in counts])
    if n_refused == len(counts):
        return f"refuses all {len(counts)}"
    found = f" ({np.mean(counts >= n_factors):.0%})" if n_factors else ""
    refused = f", refuses {n_refused}" if n_refused else ""
    return f"{np.mean(counts > n_factors):.1%}{found} of {len(counts)}{refused}"


def mean(values, n_factors):
    return f"{np.nanmean(values):z.2f} of {np.isfinite(values).sum()}"


class Column(NamedTuple):
    """`measure` is applied to one in `every` so many data sets, and `cell` sums up its results."""

    heading: str
    measure: Callable
    every: int = 1
    cell: Callable = rates


COLUMNS = {
    "report": Column("Report", by_report),
    "tuned-report": Column("Report, by default", partial(by_report, tuned=True), 10),
    "cv": Column("Mean cv, by default", first_cv_correlation, 10, mean),
    "test": Column("Test", by_test),
    "tuned-test": Column("Test, by default", partial(by_test, tuned=True)),
    "refitted": Column("Refitted test", partial(by_test, refitted=True), 4),
    "wilks": Column("Wilks", by_wilks),
}


def design_row(study, options):
    cells = []
    for column in map(COLUMNS.get, options.columns):
        sets = data_sets(study, ceil(options.sets / column.every), options.seed)
        results = [column.measure(study, data, number) for number, data in enumerate(sets)]
        cells.append(column.cell(results, study.n_factors))
    return cells


def method_row(method, options):
    """The false positives of a method with its default parameters, on normal noise."""
    estimator, counts = mvdist.make_estimator(method), []
    if "n_components" in estimator.get_params():
        estimator.set_params(n_components=1)
    for number, data in enumerate(data_sets(Study(), options.sets, options.seed)):
        labels = np.arange(Study.n_rows) % 3 if estimator.tags.needs_labels else None
        try:
            counts.append(n_significant(estimator, data, number, labels))
        except InputError:
            # `EmbeddingAdapter` refuses pairs that share nothing.
            counts.append(None)
    return [rates(counts, 0)]


def coverage_row(study, options):
    """How often the first component's intervals hold the population's values."""
    width, correlations, lengths, loadings = study.widths[0], [], [], []
    loading = (CORRELATION + (1 - CORRELATION) * width) ** -0.5
    for views, confounds, groups in data_sets(study, options.sets, options.seed):
        result = mvdist.bootstrap(mvdist.CCA(1), views, N_DRAWS, groups=groups, confounds=confounds)
        interval, table = result.correlations.loc[1], result.loadings["view0"]
        correlations.append(interval["lower"] <= CORRELATION <= interval["upper"])
        lengths.append(interval["upper"] - max(0, interval["lower"]))
        true = loading * np.sign(table["estimate"].sum())
        loadings.append(np.mean((table["lower"] <= true) & (true <= table["upper"])))
    return [f"{np.mean(correlations):.0%}", f"{np.mean(lengths):.2f}", f"{np.mean(loadings):.0%}"]


PARTS = {
    "designs": (DESIGNS, design_row, None),
    "methods": ({method: method for method in SHARED_SPACES}, method_row, ["Test"]),
    "coverage": (COVERED, coverage_row, ["Correlation covered", "Mean width", "Loadings covered"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="designs", choices=PARTS)
    parser.add_argument("--sets", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="words in the names of cases")
    parser.add_argument("--columns", nargs="*", default=[*COLUMNS], choices=COLUMNS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    dask.config.set(num_workers=1)
    cases, measure, headings = PARTS[options.part]
    headings = headings or [COLUMNS[name].heading for name in options.columns]
    columns = ["Case", *headings, "CPU seconds"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, case in cases.items():
        if any(word in name for word in options.only):
            start = time.process_time()
            cells = [name, *measure(case, options), f"{time.process_time() - start:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
