"""The inputs of the speed benchmarks: pairs of views of any length, made a block at a time.

The real ones come from the folder that MVDIST_SHARED names.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

COMPONENTS = 10
MADE_AT_ONCE = 8192

# From a block's number and its count of rows to both views of that block.
Maker = Callable[[int, int], list[np.ndarray]]


@cache
def _real(file: str, name: str) -> np.ndarray:
    with np.load(Path(os.environ["MVDIST_SHARED"], "data", file)) as arrays:
        return arrays[name]


def embeddings(dtype: str, number: int, n_rows: int) -> list[np.ndarray]:
    """English and German captions' embeddings, 384 + 384, lengthened by mixing pairs of rows.

    m + (v[i] + v[j] - 2m) / √2 has the real rows' mean and covariance, with its weak directions.
    """
    views = [_real("embeddings/embeddings.npz", name) for name in ("e5_en", "multi_de")]
    i, j = np.random.default_rng(number).integers(len(views[0]), size=(2, n_rows))
    means = [view.mean(axis=0, dtype="f8") for view in views]
    return [
        (mean + (np.add(view[i], view[j], dtype="f8") - 2 * mean) / np.sqrt(2)).astype(dtype)
        for view, mean in zip(views, means, strict=True)
    ]


def image_halves(number: int, n_rows: int) -> list[np.ndarray]:
    """MNIST's left and right halves in uint8, 392 + 392, lengthened by overlaying two digits."""
    images = _real("mnist/mnist.npz", "images_train")
    i, j = np.random.default_rng(number).integers(len(images), size=(2, n_rows))
    overlaid = np.maximum(images[i], images[j])
    return [half.reshape(n_rows, -1) for half in np.split(overlaid, 2, axis=2)]


def gaussian(width: int, number: int, n_rows: int) -> list[np.ndarray]:
    """Float32 noise with 16 shared factors, and means so large that it has to be centred."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, number])
    factors = random.standard_normal((n_rows, 16), "f4")
    strengths = np.geomspace(0.3, 0.02, 16)[:, None]
    return [
        factors @ np.float32(strengths * fixed.normal(size=(16, width)))
        + random.standard_normal((n_rows, width), "f4")
        + np.float32(3 * fixed.normal(size=width))
        for _ in range(2)
    ]


KINDS: dict[str, Maker] = {
    "embeddings": partial(embeddings, "float32"),
    "float16": partial(embeddings, "float16"),
    "images": image_halves,
    "gaussian": partial(gaussian, 512),
}


def write(path: str | Path, make: Maker, n_rows: int, block_rows: int | None = None) -> int:
    """Store so many rows as a corpus, by default in the blocks that mvdist chooses."""
    import dask.array as da

    import mvdist

    first, _ = make(0, 1)
    width, step = first.shape[1], block_rows or MADE_AT_ONCE

    def block(block_id: tuple[int, int]) -> np.ndarray:
        return np.hstack(make(block_id[0], step))

    both = da.map_blocks(block, chunks=((step,) * (n_rows // step), (2 * width,)), meta=first[:0])
    return len(mvdist.ingest(path, [both[:, :width], both[:, width:]], block_rows=block_rows))


def zarr_views(path: str | Path) -> list:
    import zarr

    (segment,) = Path(path, "segments").iterdir()
    return [zarr.open_array(segment / "views" / name, mode="r") for name in ("view0", "view1")]
