"""The real data sets that have classes, each as a list of views and its rows' classes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

LabelledSet = tuple[str, list, np.ndarray]

MOST_ROWS = 2000


def labelled_sets(data: Path) -> Iterator[LabelledSet]:
    """Yield each set's name, views and classes from 0. Large sets give 2,000 random rows."""
    for name, views, labels in _whole_sets(data):
        rows = np.random.default_rng(0).permutation(len(labels))[:MOST_ROWS]
        yield name, [view[rows] for view in views], np.unique(labels, return_inverse=True)[1][rows]


def _whole_sets(data: Path) -> Iterator[LabelledSet]:
    for folder, name in [
        ("webkb", "webkb"),
        ("webkb", "webkb_binary"),
        ("three_sources", "three_sources"),
        ("bbcsport", "bbcsport"),
    ]:
        with np.load(data / folder / f"{name}.npz") as file:
            yield name, [sparse.csr_array(file[key]) for key in file if key != "y"], file["y"]
    for name, keys in [
        ("breast_tcga", ["mrna", "mirna", "protein"]),
        ("wikipedia", ["image", "text"]),
    ]:
        with np.load(data / name / f"{name}.npz") as file:
            yield name, [file[f"{key}_train"] for key in keys], file["y_train"]

    mice = {path.stem: pd.read_csv(path).to_numpy() for path in (data / "nutrimouse").glob("*.csv")}
    for target in ("diet", "genotype"):
        yield f"nutrimouse {target}", [mice["gene"], mice["lipid"]], mice[target][:, 0]
    abc, compound, lines = (
        pd.read_csv(data / "multidrug" / f"multidrug_{name}.csv", index_col=0)
        for name in ("abc", "compound", "meta")
    )
    filled = [table.fillna(table.mean()).to_numpy() for table in (abc, compound)]
    yield "multidrug", filled, lines["Class"].to_numpy()
    ads = pd.read_csv(data / "internet_ads" / "ad.data.gz", header=None, usecols=range(4, 1559))
    terms = sparse.csr_array(ads.iloc[:, :-1].to_numpy())
    urls = [terms[:, :457], terms[:, 457:952], terms[:, 952:1424]]
    yield "internet_ads", urls, ads.iloc[:, -1].to_numpy()

    mfeat = {path.name[-3:]: np.loadtxt(path) for path in sorted(data.glob("mfeat/mfeat-*"))}
    digits = np.arange(2000) // 200
    yield "mfeat", list(mfeat.values()), digits
    for pair in (("fac", "kar"), ("fou", "pix"), ("mor", "zer")):
        yield f"mfeat {' '.join(pair)}", [mfeat[name] for name in pair], digits
    with np.load(data / "mnist" / "mnist.npz") as file:
        yield "mnist", _halves(file["images_test"]), file["y_test"]
    usps = np.loadtxt(data / "usps" / "zip.test.gz")
    yield "usps", _halves(usps[:, 1:].reshape(-1, 16, 16)), usps[:, 0]
    with np.load(data / "yaleb" / "yaleb_32.npz") as file:
        yield "yaleb", _halves(file["images"]), file["y"]
    with np.load(data / "eth80" / "eth80_64.npz") as file:
        small = [file[key][:, ::4, ::4].reshape(3280, -1) for key in ("images", "masks")]
        yield "eth80", small, file["y"]


def _halves(images: np.ndarray) -> list[np.ndarray]:
    return [half.reshape(len(images), -1) for half in np.split(images, 2, axis=2)]
