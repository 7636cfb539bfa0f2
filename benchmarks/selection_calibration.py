"""What the selecting methods find in breast TCGA where there is nothing to find.

python benchmarks/selection_calibration.py DATA_FOLDER {outcomes,columns,loadings,rules} [--draws N]

"outcomes" shuffles the subtypes, and a protein as a continuous outcome. "columns" adds to each view
as many columns of noise, which are its own with the rows shuffled, so that they still correlate.
"loadings" counts those of the same columns that `bootstrap` marks. "rules" is the exception:
it cross-validates DIABLO's two ways from scores to the real subtypes.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold

import mvdist
from mvdist.inference.finding import find


def shuffled_outcomes(views, subtypes, draws):
    print(
        "| Outcome | Nested figure | The test finds something | The report does |\n"
        + "|---" * 4
        + "|"
    )
    outcomes = {"cv_balanced_error_": subtypes, "cv_r2_": views["protein"][:, 0].astype(float)}
    for figure, outcome in outcomes.items():
        found = []
        for seed in range(draws):
            shuffled = np.random.default_rng(seed).permutation(outcome)
            model = mvdist.DIABLO(2, keep=10).fit(views, shuffled)
            test = mvdist.permutation_test(model, views, 99, y=shuffled, random_state=seed)
            holds = find(model, views, shuffled).holds
            found.append([getattr(model, figure), test.n_significant() > 0, bool(holds)])
        mean, tested, reported = np.mean(found, axis=0)
        kind = "Classes" if len(model.classes_) else "Continuous"
        print(f"| {kind} | `{figure}` {mean:.3f} | {tested:.1%} | {reported:.1%} |", flush=True)


def compared_rules(views, subtypes, draws):
    print("| `rule` | Error rate | Balanced error rate |\n" + "|---" * 3 + "|")
    for rule in ("discriminant", "vote"):
        truth, answers = [], []
        splits = RepeatedStratifiedKFold(n_repeats=draws, random_state=0).split(subtypes, subtypes)
        for training, held_out in splits:
            model = mvdist.DIABLO(rule=rule)
            model.fit({view: views[view][training] for view in views}, subtypes[training])
            answers.extend(model.predict({view: views[view][held_out] for view in views}))
            truth.extend(subtypes[held_out])
        error = np.not_equal(truth, answers).mean()
        print(f'| `"{rule}"` | {error:.1%} | {1 - balanced_accuracy_score(truth, answers):.1%} |')


def with_noise(views, seed):
    rng = np.random.default_rng(seed)
    return {v: np.hstack([views[v], rng.permutation(views[v])]) for v in ("mrna", "protein")}


def noise_columns(views, subtypes, draws):
    found = {}
    for seed in range(draws):
        padded = with_noise(views, seed)
        estimators = {
            "`SparseCCA(2, keep=10)`": mvdist.SparseCCA(2, keep=10, tol=1e-3),
            "`PLS(2, keep=10)`": mvdist.PLS(2, keep=10, tol=1e-3),
            "`DIABLO(2, keep=10)`": mvdist.DIABLO(2, keep=10, tol=1e-3),
        }
        for name, estimator in estimators.items():
            result = mvdist.stability_selection(
                estimator, padded, subtypes, n_resamples=40, random_state=seed
            )
            bound = result.bounds["expected_false"].sum()
            found.setdefault(name, []).append(
                [*counts(result.to_frame().query("stable"), views), bound]
            )
    print_counts(found)


def noise_loadings(views, subtypes, draws):
    found = {}
    for seed in range(draws):
        table = mvdist.bootstrap(
            mvdist.SparseCCA(1, keep=10), with_noise(views, seed), 200
        ).to_frame()
        table = table.query("quantity == 'loading'")
        marks = {"intervals": "lower > 0 or upper < 0", "`qvalues`": "qvalue <= 0.05"}
        for name, rule in marks.items():
            found.setdefault(f"`bootstrap`, {name}", []).append(
                [*counts(table.query(rule), views), np.nan]
            )
    print_counts(found)


def print_counts(found):
    print("| Method | Real columns marked | Noise columns marked | Bound |\n" + "|---" * 4 + "|")
    for name, rows in found.items():
        print(
            "| {} | {:.1f} | {:.2f} | {:.2f} |".format(name, *np.mean(rows, axis=0)).replace(
                "nan", "-"
            )
        )


def counts(marked, views):
    is_real = marked["column"] < marked["view"].map({view: views[view].shape[1] for view in views})
    return is_real.sum(), (~is_real).sum()


PARTS = {
    "outcomes": shuffled_outcomes,
    "columns": noise_columns,
    "loadings": noise_loadings,
    "rules": compared_rules,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds breast_tcga/")
    parser.add_argument("part", choices=list(PARTS))
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    with np.load(arguments.data / "breast_tcga" / "breast_tcga.npz") as file:
        views = {view: file[f"{view}_train"] for view in ("mrna", "mirna", "protein")}
        subtypes = file["y_train"]
    PARTS[arguments.part](views, subtypes, arguments.draws)


if __name__ == "__main__":
    main()
