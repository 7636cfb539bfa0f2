"""CCANet's encoding beside plain NumPy, and the peak memory of writing MNIST's features.

    MVDIST_SHARED=FOLDER python benchmarks/image_encoding.py speed
    MVDIST_SHARED=FOLDER python benchmarks/image_encoding.py mnist

Both contenders run on one thread, in turns, and are timed in CPU seconds after a first call.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
from harness import report
from image_sets import data_file, load, with_blur
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from threadpoolctl import threadpool_limits

import mvdist

# Few enough for the patches to stay in cache, which is the plain way at its best.
PIXELS_AT_ONCE = 4096


def plain(network, views: list[np.ndarray], dtype: type) -> sparse.csr_array:
    step = max(1, PIXELS_AT_ONCE // views[0][0].size)
    rows = []
    for start in range(0, len(views[0]), step):
        pairs = zip(views, network.banks.values(), strict=True)
        counts = [
            plain_counts(network, images[start : start + step], b, dtype) for images, b in pairs
        ]
        counts = np.hstack(counts)
        entries = np.flatnonzero(counts > 0)
        values = counts.ravel()[entries].astype(np.float32) * (256 / np.prod(network.window))
        ends = np.searchsorted(entries, np.arange(len(counts) + 1) * counts.shape[1])
        rows.append(sparse.csr_array((values, entries % counts.shape[1], ends), counts.shape))
    return sparse.vstack(rows)


def plain_counts(network, images: np.ndarray, banks: list[np.ndarray], dtype: type) -> np.ndarray:
    maps = images.astype(dtype)
    for bank in banks:
        margin = bank.shape[1] // 2
        padded = np.pad(maps, ((0, 0), (margin, margin), (margin, margin)))
        patches = sliding_window_view(padded, bank.shape[1:], (1, 2)).reshape(-1, bank[0].size)
        # The filters sum to zero, so no time is spent on the patches' means.
        responses = patches @ bank.reshape(len(bank), -1).T.astype(dtype)
        if bank is not banks[-1]:
            maps = np.moveaxis(responses.reshape(*maps.shape, -1), -1, 1).reshape(
                -1, *maps.shape[1:]
            )
    codes = np.packbits(responses > 1e-9).reshape(maps.shape)
    down, across = network.stride
    blocks = sliding_window_view(codes, network.window, (1, 2))[:, ::down, ::across]
    blocks = blocks.reshape(-1, np.prod(network.window))
    bins = blocks + 256 * np.arange(len(blocks))[:, None]
    return np.bincount(bins.ravel(), minlength=256 * len(blocks)).reshape(len(images), -1)


def speed(rounds: int) -> None:
    print("| Images | mvdist, ms an image | NumPy float64, times that | float32 | Same counts |")
    for name, n_images in (("usps", 800), ("yaleb", 200), ("eth80", 50)):
        views = [images[:n_images] for images in load(name)[0]]
        model = mvdist.CCANet().fit(views)
        ours = model.transform(views)
        same = 1 - (abs(ours - plain(model.network_, views, np.float64)) > 0.01).nnz / ours.nnz
        times: dict[type | None, list[float]] = {None: [], np.float64: [], np.float32: []}
        for _ in range(rounds):
            for dtype, seconds in times.items():
                start = time.process_time()
                plain(model.network_, views, dtype) if dtype else model.transform(views)
                seconds.append(time.process_time() - start)
        ours, double, single = map(statistics.median, times.values())
        print(
            f"| {name} | {1e3 * ours / n_images:.2f} | {double / ours:.1f} | {single / ours:.1f} "
            f"| {same:.3%} |",
            flush=True,
        )


def mnist() -> dict[str, float]:
    with np.load(data_file("mnist/mnist.npz")) as digits:
        views = with_blur(np.concatenate([digits["images_train"], digits["images_test"]]))
    model = mvdist.CCANet().fit([view[:5000] for view in views])
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "features.zarr")
        model.write_scores(views, path)
        size = sum(file.stat().st_size for file in path.rglob("*"))
        return {"rows": len(mvdist.open_corpus(path)), "gb_on_disk": size / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("speed", "mnist"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.part == "mnist":
        report(mnist)
        return
    with dask.config.set(num_workers=1), threadpool_limits(1):
        speed(options.rounds)


if __name__ == "__main__":
    main()
