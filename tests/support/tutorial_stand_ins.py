"""What the tests do in place of the tutorials' blocks that need the internet or never end.

A stand-in gets the block's code and the folder of real data. It leaves in the current folder the
files that later blocks read.
"""

import re
import shutil

import numpy as np
import pandas as pd

_COPIES = {
    "https://archive.ics.uci.edu/ml/machine-learning-databases/mfeat": "mfeat",
    "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw": "multi30k",
}


def _download(code, data):
    for address, name in re.findall(r"^curl -fLO (\S+)/(\S+)$", code, re.MULTILINE):
        shutil.copyfile(data / _COPIES[address] / name, name)


def _encode_captions(code, data):
    with np.load(data / "embeddings" / "embeddings.npz") as vectors:
        np.save("old.npy", vectors["minilm_en"].astype(np.float32))
        np.save("new.npy", vectors["e5_en"].astype(np.float32))


def _convert_tumours(code, data):
    """The copy lacks the patients' ids, so they are numbered."""
    views_by_part = {"train": ("mrna", "mirna", "protein"), "test": ("mrna", "mirna")}
    with np.load(data / "breast_tcga" / "breast_tcga.npz") as arrays:
        for part, views in views_by_part.items():
            subtypes = arrays["class_names"][arrays[f"y_{part}"]]
            ids = pd.Index([f"{part}-{number}" for number in range(len(subtypes))], name="patient")
            pd.DataFrame({"subtype": subtypes}, ids).to_csv(f"{part}_subtypes.csv")
            for view in views:
                table = pd.DataFrame(arrays[f"{view}_{part}"], ids, arrays[f"{view}_names"])
                table.to_csv(f"{part}_{view}.csv")


def _skip(code, data):
    pass


# The first of these phrases that a block contains decides.
_STAND_INS = {
    "pip install rdata": _skip,
    "rdata.read_rda": _convert_tumours,
    "curl ": _download,
    "SentenceTransformer(": _encode_captions,
    # The tests of the flows serve a job on a real Prefect server.
    "prefect server start": _skip,
    "mvdist serve": _skip,
}


def stand_in_for(code):
    """Return the function that replaces this block, or None if it runs as it is written."""
    return next((stand_in for phrase, stand_in in _STAND_INS.items() if phrase in code), None)
