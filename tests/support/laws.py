"""Generated blocks, and the comparison of two summaries."""

from collections import Counter
from dataclasses import fields, is_dataclass

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mvdist.data.block import Block

WIDTHS = {"a": 3, "b": 2}


def blocks():
    return st.builds(
        random_block, st.integers(0, 2**16), st.integers(0, 60), st.sampled_from([0, 1e5])
    )


def random_block(seed, n_rows, offset=0):
    """Rows that repeat, and that may lack a view or a label."""
    rng = np.random.default_rng(seed)
    repeats = rng.integers(0, max(1, n_rows), n_rows)
    values = {view: rng.normal(offset, size=(n_rows, n))[repeats] for view, n in WIDTHS.items()}
    present = {view: rng.random(n_rows) < 0.85 for view in WIDTHS}
    for view in WIDTHS:
        values[view][~present[view]] = np.nan
    labels = np.array([None, 1, 2, "x"], object)[rng.integers(4, size=n_rows)]
    return Block(rng.permutation(n_rows), values, present, labels)


def assert_equal_summaries(actual, expected):
    if is_dataclass(expected):
        for field in fields(expected):
            assert_equal_summaries(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, Counter):
        assert actual == expected
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_equal_summaries(tuple(actual.values()), tuple(expected.values()))
    elif isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_equal_summaries(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-9, atol=1e-7)
    else:
        assert_array_equal(actual, expected)
