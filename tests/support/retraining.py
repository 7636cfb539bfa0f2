"""Batches from one population, and a meter on the chunks that are read."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import mvdist
from mvdist.storage.location import Location
from tests.support.assertions import assert_same_up_to_sign

LOADINGS = [np.random.default_rng(width).normal(size=(3, width)) for width in (8, 6)]


def batch(start, n_rows=400, noise=1.0):
    """Rows with the ids from `start`, which also seeds them."""
    rng = np.random.default_rng(start)
    factors = rng.normal(size=(n_rows, 3)) * [2, 1, 0.5]
    ids = pd.RangeIndex(start, start + n_rows, name="id")
    return {
        view: pd.DataFrame(
            factors @ loadings + noise * rng.normal(size=(n_rows, loadings.shape[1])), ids
        )
        for view, loadings in zip("xy", LOADINGS, strict=True)
    }


def scrambled(views):
    return views | {"y": views["y"].set_axis(np.roll(views["y"].index, 1)).rename_axis("id")}


class Site:
    """A corpus and its registry."""

    def __init__(self, folder, estimator=None):
        self.corpus, self.registry = f"{folder}/corpus", f"{folder}/models"
        self.estimator = estimator or mvdist.RidgeCCA(3)

    def add(self, views, **options):
        """Ingest, and return the name of the new segment."""
        corpus = mvdist.ingest(self.corpus, views, **{"block_rows": 250} | options)
        return corpus.manifest.segments[-1].name

    def run(self, **options):
        return mvdist.retrain(self.estimator, self.corpus, self.registry, **options)

    def model(self, version=None):
        return mvdist.load_model(self.registry, version)

    def cache(self):
        return sorted(Path(self.corpus).glob("summaries/*/*"))

    def assert_as_from_scratch(self, version=None):
        expected = self.estimator.fit(mvdist.training_rows(self.corpus))
        assert_same_scores(self.model(version), expected)


def assert_same_scores(actual, expected):
    assert actual.n_rows_ == expected.n_rows_
    np.testing.assert_allclose(actual.correlations_, expected.correlations_, atol=1e-7)
    rows = batch(10**6, 50)
    for view, scores in expected.transform(rows).items():
        assert_same_up_to_sign(actual.transform(rows)[view], scores, 1e-6)


@contextmanager
def segments_read():
    """The names of the segments whose values this process reads, once for each chunk."""
    names, read = [], Location.read_array

    def recorded(location):
        if "/views/" in location.url:
            names.append(location.url.split("/segments/")[1].partition("/")[0])
        return read(location)

    with patch.object(Location, "read_array", recorded):
        yield names


def landmarks_of(registry, version):
    """Every array of landmarks in a version's files, whichever method saved them."""
    entries = map(json.loads, map(Path.read_text, sorted(registry.glob("journal/0*.json"))))
    added = next(e["added"] for e in entries if e["added"] and e["added"]["version"] == version)
    folder, found = registry / added["model"], []
    with np.load(next(folder.glob("arrays-*.npz"))) as arrays:

        def collect(node):
            if node.keys() == {"array"}:
                return arrays[node["array"]].tolist()
            if "kernel_columns" in node:
                found.append(json.dumps(node["kernel_columns"], sort_keys=True))
            return node

        json.loads((folder / "model.json").read_text(), object_hook=collect)
    return set(found)
