"""Accuracy of the semi-paired methods on Multiple Features, Internet Ads and Wikipedia.

    MVDIST_SHARED=FOLDER python benchmarks/semi_paired_accuracy.py table
    MVDIST_SHARED=FOLDER python benchmarks/semi_paired_accuracy.py curves --plot FILE.png

No fit sees a label or a test row. Plotting needs matplotlib.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from hidden_pairs import data_folder, semi_paired
from sklearn.metrics.pairwise import cosine_similarity

import mvdist

N_COMPONENTS, MOST_TEST_ROWS = 9, 150
SHARES = (0.04, 0.1, 0.2, 0.5)
MFEAT_VIEWS = ("fac", "fou", "kar", "mor", "pix", "zer")


class Task(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    labels: np.ndarray
    rows_per_class: int


def methods(n_classes: int) -> dict[str, Any]:
    return {
        "RidgeCCA": mvdist.RidgeCCA,
        "SemiCCA": mvdist.SemiCCA,
        "SemiLRCCA": mvdist.SemiLRCCA,
        "NeCA": mvdist.NeCA,
        "PRNeCA": partial(mvdist.NeCA, pca=True),
        "I2SCCA": partial(mvdist.I2SCCA, n_clusters=n_classes),
        "SemiPairedCCA": mvdist.SemiPairedCCA,
    }


@cache
def mfeat_view(name: str) -> np.ndarray:
    return np.loadtxt(data_folder() / f"mfeat/mfeat-{name}")


def mfeat(first: str, second: str) -> Task:
    return Task(mfeat_view(first), mfeat_view(second), np.arange(2000) // 200, 50)


def internet_ads() -> Task:
    table = pd.read_csv(data_folder() / "internet_ads/ad.data.gz", header=None, low_memory=False)
    url, anchor = [*range(4, 461)], [*range(956, 1428)]
    # A repeat on both sides of a split would flatter every method.
    table = table.drop_duplicates(url + anchor)
    is_ad = (table[1558] == "ad.").to_numpy()
    return Task(table[url].to_numpy(float), table[anchor].to_numpy(float), is_ad, 150)


def wikipedia() -> Task:
    with np.load(data_folder() / "wikipedia/wikipedia.npz") as data:
        image, text, labels = (
            np.concatenate([data[f"{name}_train"], data[f"{name}_test"]])
            for name in ("image", "text", "y")
        )
    return Task(image, text, labels, 50)


def split(task: Task, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows. Both take the classes in turn, so each prefix is balanced."""
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero(task.labels == c)) for c in np.unique(task.labels)]
    height = min(task.rows_per_class + MOST_TEST_ROWS, *map(len, classes))
    rows = np.column_stack([labels[:height] for labels in classes])
    return rows[: task.rows_per_class].ravel(), rows[task.rows_per_class :].ravel()


def measure(task: Task, share: float, seed: int, chosen: dict[str, Any]) -> Iterator[dict]:
    training, test = split(task, seed)
    n_pairs = round(share * len(training))
    x, y = (view[:, np.ptp(view[training], axis=0) > 0] for view in (task.x, task.y))

    def nearest_is_right(queries: np.ndarray, gallery: np.ndarray) -> float:
        nearest = training[cosine_similarity(queries, gallery).argmax(axis=1)]
        return 100 * np.mean(task.labels[nearest] == task.labels[test])

    for name, method in chosen.items():
        model = method(N_COMPONENTS).fit(semi_paired(x[training], y[training], n_pairs))
        known, asked = (model.transform([x[rows], y[rows]]) for rows in (training, test))
        ways = nearest_is_right(asked[0], known[1]), nearest_is_right(asked[1], known[0])
        fused = nearest_is_right(np.hstack(asked), np.hstack(known)[:n_pairs])
        yield {"method": name, "split": seed, "cross-view": np.mean(ways), "fused": fused}


def print_spread(results: pd.DataFrame, rows: Sequence[str], columns: str) -> None:
    """The mean and standard deviation over the splits, as a Markdown table."""
    headings = list(results[columns].unique())
    for line in ([*rows, *headings], ["---"] * (len(rows) + len(headings))):
        print("|", " | ".join(line), "|")
    for names, cell in results.groupby(list(rows), sort=False):
        by_split = cell.pivot_table("accuracy", "split", columns)
        cells = [f"{by_split[name].mean():.1f} ± {by_split[name].std():.1f}" for name in headings]
        print("|", " | ".join([*names, *cells]), "|")


def table(n_splits: int) -> None:
    chosen = methods(10) | {
        "I2SCCA, n_clusters='auto'": mvdist.I2SCCA,
        "I2SCCA, graph='anchors'": partial(mvdist.I2SCCA, n_clusters=10, graph="anchors"),
    }
    results = pd.DataFrame(
        row
        for seed in range(n_splits)
        for views in combinations(MFEAT_VIEWS, 2)
        for row in measure(mfeat(*views), 0.1, seed, chosen)
    )
    print_spread(results.melt(["method", "split"], None, "score", "accuracy"), ["method"], "score")
    by_split = results.pivot_table("cross-view", "split", "method")
    gains = by_split["SemiPairedCCA"] - by_split["RidgeCCA"]
    print(f"\nSemiPairedCCA gains {gains.mean():.2f} ± {gains.std():.2f} points over RidgeCCA")


def curves(n_splits: int, plot: str | None) -> None:
    sets = {
        "Multiple Features": [mfeat("fac", "fou"), mfeat("kar", "zer"), mfeat("mor", "pix")],
        "Internet Ads": [internet_ads()],
        "Wikipedia": [wikipedia()],
    }
    results = pd.DataFrame(
        {"set": name, "pairs": f"{share:.0%}", "accuracy": row["cross-view"], **row}
        for name, tasks in sets.items()
        for task in tasks
        for share in SHARES
        for seed in range(n_splits)
        for row in measure(task, share, seed, methods(len(np.unique(task.labels))))
    )
    print_spread(results, ["set", "pairs"], "method")
    if plot:
        draw(results).savefig(plot, dpi=110)


def draw(results: pd.DataFrame) -> Any:
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="constrained")
    panels = figure.subplots(1, 3)
    for axes, (name, of_set) in zip(panels, results.groupby("set", sort=False), strict=True):
        for index, (method, of_method) in enumerate(of_set.groupby("method", sort=False)):
            by_split = of_method.pivot_table("accuracy", "split", "pairs", sort=False)
            # Shifted a little, so that the bars do not hide each other.
            places = np.arange(len(SHARES)) + 0.04 * (index - 3)
            style = {"color": "black", "linestyle": "--"} if method == "RidgeCCA" else {}
            axes.errorbar(
                places, by_split.mean(), by_split.std(), label=method, marker=".", **style
            )
        axes.set(title=name, xlabel="Training rows that are paired")
        axes.set_xticks(range(len(SHARES)), by_split.columns)
    panels[0].set_ylabel("Cross-view accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["table", "curves"])
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--plot")
    options = parser.parse_args()
    # RidgeCCA leaves the unpaired rows out, and narrow views have fewer components.
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    if options.what == "table":
        table(options.splits)
    else:
        curves(options.splits, options.plot)


if __name__ == "__main__":
    main()
