"""How often a report's finding claims too much, and how often it finds what is there.

    python benchmarks/finding_calibration.py [--sets 200] [--seed 0] [CASE ...]

Each case is judged twice: on as many new rows as the model was fitted to, and by refitting on its
own rows. "Too many" counts the data sets in which more components hold than there are factors.
"""

import argparse
import warnings

import dask
import numpy as np

import mvdist
from mvdist.inference.finding import find

RIDGE = mvdist.RidgeCCA(3, shrinkage=0.5, scale=True)
CASES = {
    "noise": {"model": mvdist.CCA(3)},
    "noise, one column": {"model": mvdist.CCA(1), "width": 1},
    "noise, tuned": {"model": mvdist.RidgeCCA(2), "share": 0.25},
    "noise, 200 columns": {"width": 200, "share": 0.5},
    "noise, heavy tails": {"tails": 2},
    "noise, families of 3": {"family": 3},
    "noise, each row twice": {"repeats": 2},
    "noise, 15 confounds": {"model": mvdist.CCA(3, confounds="c"), "confounds": 15},
    "one factor": {"model": mvdist.CCA(3), "factors": 1},
    "one factor, ridge": {"factors": 1},
    "one factor, sparse": {
        "model": mvdist.SparseCCA(3, penalty=0.35),
        "factors": 1,
        "width": 20,
        "rows": 200,
        "share": 0.5,
    },
    "one factor, three views": {
        "model": mvdist.GCCA(3, shrinkage=0.1, scale=True),
        "factors": 1,
        "views": 3,
    },
    "two factors, 200 rows": {"factors": 2, "rows": 200},
}


def draw(rng, case):
    """Twice the case's rows, and their groups."""
    n, width = 2 * case.get("rows", 60), case.get("width", 5)
    factors = rng.normal(size=(n, case.get("factors", 0)))
    confounds = rng.normal(size=(n, case.get("confounds", 0)))
    family, views = np.arange(n) // case.get("family", 1), {}
    for view in range(case.get("views", 2)):
        axes = np.linalg.qr(rng.normal(size=(width, width)))[0][: factors.shape[1]]
        rows = rng.standard_t(case.get("tails", 1000), (n, width)) + factors @ axes * width**0.5
        rows += confounds @ rng.normal(size=(confounds.shape[1], width))
        rows += 2 * rng.normal(size=(n, width))[family] * ("family" in case)
        views[f"view{view}"] = rows[np.arange(n) // case.get("repeats", 1)]
    views |= {"c": confounds} if confounds.size else {}
    return views, family if "family" in case else None


def counts(rng, case):
    views, groups = draw(rng, case)
    halves = [
        (
            {view: np.split(rows, 2)[half] for view, rows in views.items()},
            None if groups is None else np.split(groups, 2)[half],
        )
        for half in (0, 1)
    ]
    model = case.get("model", RIDGE).fit(halves[0][0], groups=halves[0][1])
    return [
        find(model, rows, groups=half_groups).n_holding or 0 for rows, half_groups in halves[::-1]
    ]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    dask.config.set(num_workers=1)
    print("| Case | Data sets | Too many, new rows | refitted | All found, new rows | refitted |")
    for name in options.cases:
        case, rng = CASES[name], np.random.default_rng([options.seed, list(CASES).index(name)])
        n_sets, real = int(options.sets * case.get("share", 1)), case.get("factors", 0)
        found = np.array([counts(rng, case) for _ in range(n_sets)])
        cells = [f"{rate:.1%}" for rate in (found > real).mean(axis=0)]
        cells += [f"{rate:.0%}" if real else "" for rate in (found >= real).mean(axis=0)]
        print(f"| {name} | {n_sets} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
