"""USPS, Extended Yale B and ETH-80, each as two views and its splits."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

SETS = ("usps", "yaleb", "eth80", "eth80-objects")
N_TRAINING = 500


def data_file(name: str) -> Path:
    return Path(os.environ["MVDIST_SHARED"], "data", name)


def with_blur(images: np.ndarray) -> list[np.ndarray]:
    return [images, gaussian_filter(images.astype(np.float32), (0, 1, 1))]


@cache
def load(name: str) -> tuple[list[np.ndarray], np.ndarray]:
    if name == "usps":
        table = np.vstack(
            [np.loadtxt(data_file(f"usps/zip.{split}.gz")) for split in ("train", "test")]
        )
        return with_blur(table[:, 1:].reshape(-1, 16, 16)), table[:, 0].astype(int)
    if name == "yaleb":
        with np.load(data_file("yaleb/yaleb_32.npz")) as faces:
            return with_blur(faces["images"]), faces["y"]
    with np.load(data_file("eth80/eth80_64.npz")) as objects:
        images = objects["images"]
        return [images[..., 0], images[..., 2]], objects["y"]


def split(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows. "eth80-objects" tests on half of each class's objects."""
    y, random = load(name)[1], np.random.default_rng(seed)
    if name == "usps":
        return np.arange(7291), np.arange(7291, len(y))
    order = random.permutation(len(y))
    if name != "eth80-objects":
        return order[:N_TRAINING], order[N_TRAINING:]
    with np.load(data_file("eth80/eth80_64.npz")) as objects:
        ids = objects["object_id"]
    unseen = [random.permutation(np.unique(ids[y == label]))[:5] for label in np.unique(y)]
    held_out = np.isin(ids[order], unseen)
    return order[~held_out][:N_TRAINING], order[held_out]
