"""Comparisons of models, and of what a corpus contains."""

import numpy as np
import pandas as pd

import mvdist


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
    for weights, other in zip(actual.weights_.values(), expected.weights_.values(), strict=True):
        weights, other = np.asarray(weights), np.asarray(other)
        np.testing.assert_allclose(weights, other, atol=tolerance * np.abs(other).max())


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
    stored = contents(corpus)
    for view, frame in frames.items():
        frame = frame.sort_index()
        assert list(stored[view].index) == list(frame.index)
        np.testing.assert_array_equal(stored[view], frame)
