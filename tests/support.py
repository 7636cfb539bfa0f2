"""Generated data and dense reference solvers that share no code with mvdist."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.datasets import load_digits

import mvdist


def linked_views(n_rows=300, widths=(6, 5), seed=0, noise=1.0):
    """Views that share three factors of clearly different strengths."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 3)) * [2, 1, 0.5]
    return [
        factors @ rng.normal(size=(3, width)) + noise * rng.normal(size=(n_rows, width))
        for width in widths
    ]


def framed(values, prefix="c", start=0):
    ids = [f"item{row}" for row in range(start, start + len(values))]
    return pd.DataFrame(values, ids, [f"{prefix}{column}" for column in range(values.shape[1])])


def digit_halves():
    images = np.random.default_rng(0).permutation(load_digits().images)
    return [half.reshape(len(images), -1) for half in np.split(images, 2, axis=2)]


def centred(values):
    values = np.asarray(values, np.float64)
    return values - values.mean(axis=0)


def qr_correlations(x, y):
    return linalg.svdvals(np.linalg.qr(centred(x))[0].T @ np.linalg.qr(centred(y))[0])


def shrunk_covariance(values, shrinkage):
    return (1 - shrinkage) * np.atleast_2d(np.cov(values.T)) + shrinkage * np.eye(values.shape[1])


def dense_ridge(views, shrinkages, count):
    """Weights from the generalised eigenproblem of the cross-covariances."""
    joint = np.cov(np.hstack(views).T) - linalg.block_diag(*(np.cov(view.T) for view in views))
    metric = linalg.block_diag(*map(shrunk_covariance, views, shrinkages))
    vectors = linalg.eigh(joint, metric)[1][:, ::-1][:, :count] * np.sqrt(len(views))
    return np.split(vectors, np.cumsum([view.shape[1] for view in views])[:-1])


def pair_correlations(scores):
    def pearson(a, b):
        return [np.corrcoef(a[:, k], b[:, k])[0, 1] for k in range(a.shape[1])]

    return np.mean([pearson(a, b) for a, b in combinations(map(np.asarray, scores), 2)], axis=0)


def assert_same_up_to_sign(actual, expected, tolerance=1e-8):
    actual, expected = np.asarray(actual), np.asarray(expected)
    signs = np.sign(np.sum(actual * expected, axis=0))
    np.testing.assert_allclose(actual * signs, expected, atol=tolerance * np.abs(expected).max())


def assert_same_model(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(actual.correlations_, expected.correlations_, atol=tolerance)
    if hasattr(expected, "cv_correlations_"):
        np.testing.assert_allclose(
            actual.cv_correlations_, expected.cv_correlations_, atol=tolerance
        )
    for own, other in zip(actual.weights_.values(), expected.weights_.values(), strict=True):
        own, other = np.asarray(own), np.asarray(other)
        np.testing.assert_allclose(own, other, atol=tolerance * np.abs(other).max())


def contents(corpus):
    """Each view as a DataFrame of the rows that have it, and the labels and groups, by id."""
    corpus = corpus if isinstance(corpus, mvdist.Corpus) else mvdist.open_corpus(corpus)
    blocks = [block for part in corpus.split(list(corpus.views), 4) for block in part.read({})]
    tables = {}
    for view, spec in corpus.views.items():
        pieces = [
            pd.DataFrame(_dense(block.values[view]), block.ids, spec.columns)[block.present[view]]
            for block in blocks
        ]
        tables[view] = pd.concat(pieces).sort_index()
    for name, blank in (("labels", None), ("groups", "")):
        tables[name] = {
            row_id: value
            for block in blocks
            if getattr(block, name) is not None
            for row_id, value in zip(block.ids.tolist(), getattr(block, name), strict=True)
            if value != blank
        }
    return tables


def _dense(values):
    return values.toarray() if hasattr(values, "toarray") else values


def assert_holds(corpus, **frames):
    held = contents(corpus)
    for view, frame in frames.items():
        frame = frame.sort_index()
        assert list(held[view].index) == list(frame.index)
        np.testing.assert_array_equal(held[view], frame)


def run_mvdist(*arguments, **options):
    command = [sys.executable, "-m", "mvdist", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
