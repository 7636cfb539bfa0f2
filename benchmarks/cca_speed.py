"""CCA on a stored corpus of two float32 views of 512 columns, beside its floor and its peers.

    python benchmarks/cca_speed.py [--peer-python PYTHON] [--rounds 5]

The data is synthetic, with means far enough from zero that every block has to be centred.
 PYTHON is an interpreter that has cca-zoo and Zarr; without it that peer is
left out. It needs about 12 GB of scratch space in the temporary folder.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import print_table, report, run, side_by_side

ROWS, WIDTH, BLOCK_ROWS, COMPONENTS = 262_144, 512, 8192, 10


def write(path: str, times: int) -> None:
    import dask.array as da

    import mvdist

    random, loadings = da.random.default_rng(0), np.random.default_rng(0)
    shape, chunks = (ROWS * times, WIDTH), (2 * BLOCK_ROWS, -1)
    factors = random.standard_normal((shape[0], 16), chunks=chunks, dtype=np.float32)
    strengths = np.geomspace(0.3, 0.02, 16)[:, None]
    views = [
        factors @ np.float32(strengths * loadings.normal(size=(16, WIDTH)))
        + random.standard_normal(shape, chunks=chunks, dtype=np.float32)
        + np.float32(3 * loadings.normal(size=WIDTH))
        for _ in range(2)
    ]
    report(lambda: len(mvdist.ingest(path, views, block_rows=BLOCK_ROWS)))


def zarr_views(path: str) -> list:
    import zarr

    (segment,) = Path(path, "segments").iterdir()
    return [zarr.open_array(segment / "views" / name, mode="r") for name in ("view0", "view1")]


def floor(path: str, threaded_blas: bool) -> None:
    from threadpoolctl import threadpool_limits

    x, y = zarr_views(path)
    starts = range(0, ROWS, BLOCK_ROWS)
    blocks = [np.hstack([x[at : at + BLOCK_ROWS], y[at : at + BLOCK_ROWS]]) for at in starts]

    def product(z: np.ndarray) -> float:
        return float((z.T @ z)[0, 0])

    product(blocks[0])
    if threaded_blas:
        report(lambda: sum(map(product, blocks)))
        return
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        report(lambda: sum(pool.map(product, blocks)))


def own(path: str, method: str) -> None:
    import mvdist

    model, open_corpus = getattr(mvdist, method)(COMPONENTS), mvdist.open_corpus
    report(lambda: model.fit(open_corpus(path)).correlations_.tolist())


def dask_cov(path: str) -> None:
    import dask.array as da

    def fit() -> list[float]:
        joined = da.concatenate([da.from_zarr(view) for view in zarr_views(path)], axis=1)
        covariance = da.cov(joined, rowvar=False).compute()
        left, right = (np.linalg.cholesky(covariance[span, span]) for span in spans)
        whitened = np.linalg.solve(right, np.linalg.solve(left, covariance[spans]).T)
        return np.linalg.svd(whitened)[1][:COMPONENTS].tolist()

    spans = (slice(WIDTH), slice(WIDTH, None))
    zarr_views(path)
    report(fit)


def cca_zoo(path: str) -> None:
    from cca_zoo.linear import CCA

    arrays = zarr_views(path)

    def fit() -> None:
        CCA(n_components=COMPONENTS).fit([array[:] for array in arrays])

    report(fit)


STEPS = {
    "write": lambda path: write(path, 1),
    "write-ten": lambda path: write(path, 10),
    "floor-blas": lambda path: floor(path, True),
    "floor-blocks": lambda path: floor(path, False),
    "cca": lambda path: own(path, "CCA"),
    "ridge": lambda path: own(path, "RidgeCCA"),
    "dask": dask_cov,
    "cca-zoo": cca_zoo,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        STEPS[options.step[0]](options.step[1])
        return
    with tempfile.TemporaryDirectory() as scratch:

        def step(name: str, corpus: str = "one", python: str = sys.executable) -> list[object]:
            return [python, __file__, "--step", name, Path(scratch, corpus)]

        run(step("write"))
        run(step("write-ten", "ten"))
        commands = {
            "Products, BLAS threads": step("floor-blas"),
            "Products, a thread a block": step("floor-blocks"),
            "mvdist CCA": step("cca"),
            "mvdist RidgeCCA": step("ridge"),
            "dask.array.cov and a solve": step("dask"),
            "mvdist CCA, ten times the rows": step("cca", "ten"),
        }
        if options.peer_python:
            commands["cca-zoo CCA"] = step("cca-zoo", python=options.peer_python)
        results = side_by_side(commands, options.rounds)
    print_table(results, "mvdist CCA")
    cca = results["mvdist CCA"]
    fastest = min(own.seconds for name, own in results.items() if name.startswith("Products"))
    gap = np.abs(np.subtract(cca.answer, results["dask.array.cov and a solve"].answer)).max()
    print(f"\nCCA takes {cca.seconds / fastest:.2f} times the floor, the faster row of products.")
    print(f"Its correlations differ from dask.array.cov's by at most {gap:.1e}.")


if __name__ == "__main__":
    main()
