"""The synthetic corpus of the speed benchmarks: two float32 views with 16 shared factors.

Its means are far enough from zero that every block has to be centred.
"""

from pathlib import Path

import numpy as np

WIDTH, BLOCK_ROWS, COMPONENTS = 512, 8192, 10


def rows(width: int, number: int, n_rows: int) -> list[np.ndarray]:
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, number])
    factors = random.standard_normal((n_rows, 16), "f4")
    strengths = np.geomspace(0.3, 0.02, 16)[:, None]
    return [
        factors @ np.float32(strengths * fixed.normal(size=(16, width)))
        + random.standard_normal((n_rows, width), "f4")
        + np.float32(3 * fixed.normal(size=width))
        for _ in range(2)
    ]


def write(path: str | Path, n_rows: int, width: int = WIDTH, block_rows: int = BLOCK_ROWS) -> int:
    import dask.array as da

    import mvdist

    def block(block_id: tuple[int, int]) -> np.ndarray:
        return np.hstack(rows(width, block_id[0], block_rows))

    chunks = ((block_rows,) * (n_rows // block_rows), (2 * width,))
    both = da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0), "f4"))
    return len(mvdist.ingest(path, [both[:, :width], both[:, width:]], block_rows=block_rows))


def zarr_views(path: str | Path) -> list:
    import zarr

    (segment,) = Path(path, "segments").iterdir()
    return [zarr.open_array(segment / "views" / name, mode="r") for name in ("view0", "view1")]
