"""CCA beside other tools, each on as many rows as it finishes within a minute.

    python -m venv peers && peers/bin/pip install cca-zoo==4.0.1 xeofs statsmodels dask zarr
    MVDIST_SHARED=FOLDER python benchmarks/cca_peers.py --peer-python peers/bin/python

Every contender starts from the same real embeddings, of 384 + 384 float32 columns, in checksummed
Zarr arrays or, where its name says so, in memory.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_machine, report, run, side_by_side, use_own_blas_kernels
from stored_views import COMPONENTS, KINDS, write, zarr_views


def with_mvdist(path: str) -> None:
    from mvdist import CCA, open_corpus

    report(lambda: CCA(COMPONENTS).fit(open_corpus(path)).correlations_[0])


def with_mvdist_in_memory(path: str) -> None:
    from mvdist import CCA

    views = [view[:] for view in zarr_views(path)]
    report(lambda: CCA(COMPONENTS).fit(views).correlations_[0])


def first_correlation(covariance: np.ndarray) -> float:
    width = len(covariance) // 2
    spans = (slice(width), slice(width, None))
    left, right = (np.linalg.cholesky(covariance[span, span]) for span in spans)
    return np.linalg.svd(np.linalg.solve(right, np.linalg.solve(left, covariance[spans]).T))[1][0]


def of_weights(views: list, weights: list) -> float:
    scores = [rows[:] @ matrix[:, 0] for rows, matrix in zip(views, weights, strict=True)]
    return abs(float(np.corrcoef(scores)[0, 1]))


def numpy_cov(path: str) -> None:
    x, y = zarr_views(path)
    report(lambda: first_correlation(np.cov(x[:], y[:], rowvar=False)))


def dask_cov(path: str) -> None:
    import dask.array as da

    joined = da.concatenate([da.from_zarr(view) for view in zarr_views(path)], axis=1)
    report(lambda: first_correlation(da.cov(joined, rowvar=False).compute()))


def cca_zoo(path: str) -> None:
    from cca_zoo.linear import CCA

    views, model = zarr_views(path), CCA(n_components=COMPONENTS)
    report(lambda: model.fit([view[:] for view in views]).weights_, partial(of_weights, views))


def cca_zoo_in_memory(path: str) -> None:
    from cca_zoo.linear import CCA

    views, model = [view[:] for view in zarr_views(path)], CCA(n_components=COMPONENTS)
    report(lambda: model.fit(views).weights_, partial(of_weights, views))


def scikit_learn(path: str) -> None:
    from sklearn.cross_decomposition import CCA

    def fit() -> list:
        model = CCA(COMPONENTS, scale=False).fit(*(view[:] for view in views))
        return [model.x_rotations_, model.y_rotations_]

    views = zarr_views(path)
    report(fit, partial(of_weights, views))


def xeofs_on_dask(path: str) -> None:
    import dask.array as da
    import xarray as xr
    from xeofs.cross import CCA

    def fit() -> float:
        model = CCA(n_modes=COMPONENTS, use_pca=False, check_nans=False, compute=False)
        model.fit(*arrays, dim="row").compute()
        return abs(float(np.corrcoef([scores.sel(mode=1) for scores in model.scores()])[0, 1]))

    arrays = [xr.DataArray(da.from_zarr(view), dims=("row", "column")) for view in zarr_views(path)]
    arrays = [array.assign_coords(row=array["row"], column=array["column"]) for array in arrays]
    report(fit)


# Each peer's function, its rows, and whether it needs the peers' environment.
PEERS = {
    "numpy.cov": (numpy_cov, 262_144, False),
    "dask.array.cov": (dask_cov, 262_144, False),
    "cca-zoo": (cca_zoo, 262_144, True),
    "cca-zoo in memory": (cca_zoo_in_memory, 262_144, True),
    "xeofs on Dask": (xeofs_on_dask, 32_768, True),
    "scikit-learn": (scikit_learn, 8192, False),
}
MVDIST = {"mvdist": with_mvdist, "mvdist in memory": with_mvdist_in_memory}
LONGEST_BAR = 14


def chart(ratios: dict[str, tuple[float, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.9), layout="constrained")
    names = ["mvdist", *ratios]
    titles = ("Time, as a multiple of mvdist's", "Peak memory, as a multiple")
    for index, ax in enumerate(figure.subplots(1, 2, sharey=True)):
        values = [1, *(runs[index] for runs in ratios.values())]
        # One far slower tool would leave the other bars too short to compare.
        longest = min(max(values), LONGEST_BAR)
        colours = ["#1f6fb2"] + ["#aab2ba"] * len(ratios)
        bars = ax.barh(names, np.minimum(values, longest), color=colours)
        labels = [f"{value:.1f}" + " (cut)" * (value > longest) for value in values]
        ax.bar_label(bars, labels, padding=3)
        ax.set(xticks=[], xlim=(0, 1.35 * longest), ylim=(len(names) - 0.4, -0.6))
        ax.set_title(titles[index], loc="left", fontsize=10)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
        ax.tick_params(left=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rows", type=int, help="a multiple of 8,192, in place of each peer's own")
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        name, path = options.step
        if name == "write":
            return report(lambda: write(path, KINDS["embeddings"], int(Path(path).name)))
        return (MVDIST[name] if name in MVDIST else PEERS[name][0])(path)
    use_own_blas_kernels()
    print_machine()
    print("| Peer | Rows | Seconds | mvdist's | Ratio | Peak MB | mvdist's | Ratio | Gap |")
    print("|---" * 9 + "|")
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            _, peer_rows, apart = PEERS[name]
            path = Path(scratch, str(n_rows := options.rows or peer_rows))
            python = options.peer_python if apart else sys.executable
            if not python:
                continue
            if not path.exists():
                run([sys.executable, __file__, "--step", "write", path])
            steps = {name: python, "mvdist" + " in memory" * ("memory" in name): sys.executable}
            commands = {
                step: [python, __file__, "--step", step, path] for step, python in steps.items()
            }
            peer, ours = side_by_side(commands, options.rounds).values()
            time, memory = peer.seconds / ours.seconds, peer.peak_mb / ours.peak_mb
            ratios[f"{name}, {n_rows:,} rows"] = time, memory
            print(
                f"| {name} | {n_rows:,} | {peer.seconds:.2f} | {ours.seconds:.2f} | {time:.1f} | "
                f"{peer.peak_mb:,.0f} | {ours.peak_mb:,.0f} | {memory:.1f} | "
                f"{abs(peer.answer - ours.answer):.0e} |",
                flush=True,
            )
    return chart(ratios, options.chart) if options.chart else None


if __name__ == "__main__":
    main()
