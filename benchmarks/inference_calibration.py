"""How often the tests find a component that is not there, or one that is; and intervals' coverage.

python benchmarks/inference_calibration.py [tests|coverage] [--sets 400] [--only WORD]
"""

import argparse
import time
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import linalg

import mvdist
from mvdist import CCA, GCCA, RGCCA, KernelCCA, ProbabilisticCCA, RidgeCCA, RobustCCA, SparseCCA
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.methods import SHARED_SPACES

LEVEL = 0.05
TRIPLETS = (3,) * 20
UNEQUAL = (1,) * 8 + (2,) * 7 + (3,) * 4 + (4,) * 2 + (5, 6, 7)
SITES = (3, 4, 5, 6, 7, 8, 9, 10, 11, 12)


@dataclass(frozen=True)
class Case:
    """Each view is its loadings on the shared factors, factors of its own, and unit noise.

    A factor's loadings have the length `strengths[k]`, and lie on the first `support` columns.
    In groups, 70% of the variance of every random term is the group's; if `serial`, that is
    instead the correlation of one row with the next. Half of the confounds are the groups'.
    """

    estimator: Any = field(default_factory=CCA)
    strengths: tuple[float, ...] = ()
    widths: tuple[int, ...] = (5, 5)
    sizes: tuple[int, ...] = (1,) * 60
    n_confounds: int = 0
    support: int | None = None
    n_private: int = 0
    # Factors that all views but the last share.
    n_nuisances: int = 0
    skewed: bool = False
    serial: bool = False
    two_valued: bool = False
    # The share of the rows that have only one view.
    unpaired: float = 0

    def population(self, rng):
        """For each view, its loadings on the shared factors and on its own."""
        loadings = []
        for width in self.widths:
            shared, count = np.zeros((len(self.strengths), width)), len(self.strengths)
            axes = np.linalg.qr(rng.normal(size=(self.support or width, count)))[0]
            shared[:, : len(axes)] = (axes * self.strengths).T
            loadings.append((shared, 0.7 * rng.normal(size=(self.n_private, width))))
        return loadings

    def sample(self, rng, population):
        groups = np.repeat(np.arange(len(self.sizes)), self.sizes)
        n_rows, grouped = len(groups), max(self.sizes) > 1

        def draw(*shape):
            values = rng.normal(size=shape)
            return (np.exp(values) - np.exp(0.5)) / 2.16 if self.skewed else values

        def term(width):
            noise = draw(n_rows, width)
            if self.serial:
                for row in np.flatnonzero(groups[1:] == groups[:-1]) + 1:
                    noise[row] = 0.7 * noise[row - 1] + np.sqrt(0.51) * noise[row]
            elif grouped:
                return np.sqrt(0.3) * noise + np.sqrt(0.7) * draw(len(self.sizes), width)[groups]
            return noise

        factors, confounds = term(len(self.strengths)), term(self.n_confounds)
        factors = np.sign(factors) if self.two_valued else factors
        confounds[:, ::2] = draw(len(self.sizes), len(confounds.T[::2]))[groups]
        views = [
            factors @ shared
            + term(self.n_private) @ private
            + confounds @ rng.normal(size=(self.n_confounds, width))
            + term(width)
            for (shared, private), width in zip(population, self.widths, strict=True)
        ]
        nuisances = term(self.n_nuisances)
        for view in views[:-1]:
            view += nuisances @ rng.normal(size=(self.n_nuisances, view.shape[1]))
        for row in range(int(self.unpaired * n_rows)):
            views[row % 2][row] = np.nan
        labels = None
        if self.estimator.tags.needs_labels:
            labels = np.digitize(factors[:, 0] if self.strengths else term(1)[:, 0], [-0.5, 0.5])
        return views, confounds if self.n_confounds else None, groups if grouped else None, labels


WIDE = Case(RidgeCCA(), widths=(300, 100), n_private=3)
SPARSE = Case(SparseCCA(), widths=(100, 60), n_private=2, support=10)
THREE = Case(GCCA(), widths=(30, 10, 5), n_private=2)
TESTS = {
    "CCA, noise": Case(),
    "CCA, one factor": Case(strengths=(2,)),
    "CCA, 15 confounds": Case(n_confounds=15),
    "CCA, families of 3": Case(sizes=TRIPLETS),
    "CCA, one weak factor": Case(strengths=(1.2,)),
    "CCA, two strong factors": Case(CCA(3), strengths=(8, 5)),
    "CCA, one factor, 15 confounds": Case(strengths=(2,), n_confounds=15),
    "CCA, one factor, families of 3": Case(strengths=(2,), sizes=TRIPLETS),
    "CCA, families of 3, 15 confounds": Case(sizes=TRIPLETS, n_confounds=15),
    "CCA, families of 1 to 7": Case(sizes=UNEQUAL),
    "CCA, families of 1 to 7, 15 confounds": Case(sizes=UNEQUAL, n_confounds=15),
    "CCA, one factor, families of 1 to 7, 4 confounds": Case(
        strengths=(2,), sizes=UNEQUAL, n_confounds=4
    ),
    "CCA, 10 groups of different sizes": Case(sizes=SITES),
    "CCA, 5 serial visits, 4 confounds": Case(sizes=(5,) * 12, n_confounds=4, serial=True),
    "CCA, log-normal, 15 confounds": Case(n_confounds=15, skewed=True),
    "CCA, log-normal, one factor": Case(strengths=(2,), skewed=True),
    "RidgeCCA, one factor": Case(RidgeCCA(), strengths=(2,)),
    "RidgeCCA, wide, noise": WIDE,
    "RidgeCCA, wide, one factor": replace(WIDE, strengths=(5,)),
    "RidgeCCA, wide, three strong factors": replace(
        WIDE, estimator=RidgeCCA(4), strengths=(30, 20, 15)
    ),
    "RidgeCCA, wide, 15 confounds": replace(WIDE, n_confounds=15),
    "RidgeCCA, wide, families of 1 to 7, 4 confounds": replace(WIDE, sizes=UNEQUAL, n_confounds=4),
    "RidgeCCA, wide, one factor, families of 3": replace(WIDE, sizes=TRIPLETS, strengths=(10,)),
    "GCCA, three views, noise": THREE,
    "GCCA, three views, one factor": replace(THREE, strengths=(2.5,)),
    "RGCCA, three views, one factor": replace(THREE, estimator=RGCCA(), strengths=(2.5,)),
    "RGCCA, a star with related ends": replace(
        THREE, estimator=RGCCA(connection=[[0, 0, 1], [0, 0, 1], [1, 1, 0]]), n_nuisances=2
    ),
    "SparseCCA, noise": SPARSE,
    "SparseCCA, one factor": replace(SPARSE, strengths=(4,)),
    "SparseCCA, one dense factor, 15 confounds": replace(
        SPARSE, strengths=(8,), support=None, n_confounds=15
    ),
    "KernelCCA, noise": Case(KernelCCA()),
    "KernelCCA, one two-valued factor": Case(KernelCCA(), strengths=(5,), two_valued=True),
}
# The methods that declare no problem are tested on held-out rows, and so get more rows.
HELD_OUT = Case(ProbabilisticCCA(), widths=(8, 8), sizes=(1,) * 120)
for method in SHARED_SPACES:
    if not getattr(mvdist, method).tags.declares_problem:
        case = replace(HELD_OUT, estimator=getattr(mvdist, method)())
        TESTS[f"{method}, held out, noise"] = case
        TESTS[f"{method}, held out, one factor"] = replace(case, strengths=(2,))
TESTS |= {
    "CCA, 120 rows, one weak factor": replace(HELD_OUT, estimator=CCA(), strengths=(1.22,)),
    "Designs, one weak factor": replace(HELD_OUT, strengths=(1.22,)),
    "Designs, two factors": replace(HELD_OUT, estimator=ProbabilisticCCA(3), strengths=(4, 2)),
    "Designs, 15 confounds": replace(HELD_OUT, n_confounds=15),
    "Designs, families of 1 to 7, 4 confounds": replace(HELD_OUT, sizes=UNEQUAL * 2, n_confounds=4),
    "Designs, half unpaired, one factor": replace(
        HELD_OUT, sizes=(1,) * 240, unpaired=0.5, strengths=(2,)
    ),
    "Designs, three views, one factor": replace(
        HELD_OUT, estimator=GCCA(partial_rows=True, shrinkage=0), widths=(8, 8, 8), strengths=(2,)
    ),
    "KernelCCA, 2 confounds": replace(HELD_OUT, estimator=KernelCCA(n_landmarks=30), n_confounds=2),
}
COVERAGE = {
    "CCA, noise": Case(),
    "CCA, one factor": Case(strengths=(2,)),
    "CCA, two factors, 500 rows": Case(strengths=(2, 1), sizes=(1,) * 500),
    "CCA, one factor, 5 confounds": Case(strengths=(2,), n_confounds=5),
    "CCA, one factor, 30 families of 3": Case(strengths=(2,), sizes=(3,) * 30),
    "RidgeCCA, wide, one factor": Case(RidgeCCA(1), strengths=(5,), widths=(100, 50)),
    "SparseCCA, one factor": Case(SparseCCA(1, penalty=0.5), (3,), (30, 20), support=6),
    "ProbabilisticCCA, one factor": Case(ProbabilisticCCA(), strengths=(2,)),
    "RobustCCA, one factor": Case(RobustCCA(), strengths=(2,)),
}


def rates(case, n_sets, n_permutations, seed):
    """The share of data sets in which each component is significant, up to the first unreal one."""
    count, found = len(case.strengths) + 1, []
    for number in range(n_sets):
        rng = np.random.default_rng([seed, number])
        views, confounds, groups, labels = case.sample(rng, case.population(rng))
        # This is permutation_test without its fit, from which it takes only the correlations.
        rows = ResampledRows.read(case.estimator, views, confounds, groups, number, labels)
        found.append(stepwise_pvalues(rows, count, n_permutations, number)[0] <= LEVEL)
    shares = [f"{share:.1%}" for share in np.mean(found, axis=0)]
    return [shares[-1], ", ".join(shares[:-1])]


def coverage(case, n_sets, n_resamples, seed):
    """Of the canonical correlations and, for the real factors, of the first view's loadings."""
    count, correlations, widths, loadings = case.estimator.n_components, [], [], []
    truth = np.pad([strength**2 / (1 + strength**2) for strength in case.strengths], (0, count))[
        :count
    ]
    for number in range(n_sets):
        rng = np.random.default_rng([seed, number])
        population = case.population(rng)
        views, confounds, groups, labels = case.sample(rng, population)
        result = mvdist.bootstrap(
            case.estimator, views, n_resamples, 0.95, groups, confounds=confounds, y=labels
        )
        table, shared = result.correlations, population[0][0]
        # No canonical correlation is negative, so a bound below 0 says no more than 0.
        widths.append(table["upper"] - table["lower"].clip(0))
        correlations.append((table["lower"] <= truth) & (truth <= table["upper"]))
        for k, on_factor in enumerate(shared):
            length, table = linalg.norm(on_factor), result.loadings["view0"].loc[k + 1]
            true = on_factor / length * np.sqrt((1 + length**2) / (1 + np.sum(shared**2, axis=0)))
            true *= np.sign(true @ table["estimate"])
            loadings.append(np.mean((table["lower"] <= true) & (true <= table["upper"])))
    by_factor = np.reshape(loadings, (n_sets, -1)).mean(axis=0)
    return [
        ", ".join(f"{rate:.0%}" for rate in np.mean(correlations, axis=0)),
        ", ".join(f"{width:.2f}" for width in np.mean(widths, axis=0)),
        ", ".join(f"{rate:.0%}" for rate in by_factor),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="tests", choices=["tests", "coverage"])
    parser.add_argument("--sets", type=int, default=400)
    parser.add_argument("--resamples", type=int, default=199)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="words in the names of cases")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    cases, measure, columns = {
        "tests": (TESTS, rates, ["False positives", "Real factors found"]),
        "coverage": (
            COVERAGE,
            coverage,
            ["Correlations covered", "Mean width", "Loadings covered"],
        ),
    }[options.part]
    print(f"| Case | {' | '.join(columns)} | CPU seconds |\n{'|---' * (len(columns) + 2)}|")
    for name, case in cases.items():
        if any(word in name for word in options.only):
            start = time.process_time()
            cells = measure(case, options.sets, options.resamples, options.seed)
            print(
                f"| {name} | {' | '.join(cells)} | {time.process_time() - start:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
