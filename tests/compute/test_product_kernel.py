"""The product kernel, against products written out in extended precision."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mvdist.compute import byte_products, products
from mvdist.compute.products import centred_products
from mvdist.compute.shifted_rows import Precision, shifted_rows
from mvdist.data.block import Block
from mvdist.linalg.moments import total
from mvdist.reductions.folds import ByFold
from mvdist.reductions.moments import JointMoments

N_GROUPS = 3


@st.composite
def weighted_rows(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_rows, offset = draw(st.integers(1, 50)), draw(st.sampled_from([0, 1e6]))
    weights = rng.random(n_rows) * (rng.random(n_rows) < 0.8)
    return rng.normal(offset, size=(n_rows, 5)), weights, rng.integers(N_GROUPS, size=n_rows)


def scatter_of(rows, weights=None):
    rows = rows.astype(np.longdouble)
    weights = np.ones(len(rows)) if weights is None else weights
    if not weights.any():
        return np.zeros((rows.shape[1],) * 2)
    centred = rows - weights @ rows / weights.astype(np.longdouble).sum()
    return np.float64((centred.T * weights) @ centred)


@given(weighted_rows())
def test_weighted_moments_follow_their_definition(drawn):
    rows, weights, _ = drawn
    moments = centred_products([rows[:, :2], rows[:, 2:]], weights=weights)
    assert_allclose(moments.weight, weights.sum())
    assert_allclose(moments.scatter, scatter_of(rows, weights), atol=1e-9)
    if weights.any():
        assert_allclose(moments.mean, np.average(rows, 0, weights), atol=1e-9)


@given(weighted_rows())
def test_a_whole_weight_is_so_many_copies_of_the_row(drawn):
    rows, _, copies = drawn
    copies = copies + 1
    weighted = centred_products([rows], weights=copies.astype(float))
    repeated = centred_products([np.repeat(rows, copies, axis=0)])
    assert_allclose(weighted.mean, repeated.mean, atol=1e-9)
    assert_allclose(weighted.scatter, repeated.scatter, atol=1e-9)


@given(weighted_rows(), st.lists(st.integers(0, 50), max_size=4))
def test_groups_pool_their_scatters_however_the_rows_are_split(drawn, cuts):
    rows, weights, groups = drawn
    moments = total(
        centred_products([rows], some, weights=weights, groups=groups, n_groups=N_GROUPS)
        for some in np.split(np.arange(len(rows)), sorted(cuts))
    )
    pooled = sum(scatter_of(rows, weights * (groups == group)) for group in range(N_GROUPS))
    assert_allclose(moments.scatter, pooled, atol=1e-7)
    assert_allclose(moments.weight, np.bincount(groups, weights, N_GROUPS))
    for group in np.flatnonzero(moments.weight):
        expected = np.average(rows, 0, weights * (groups == group))
        assert_allclose(moments.mean[group], expected, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1"])
def test_chosen_rows_of_any_layout_in_many_slices(monkeypatch, form, dtype):
    monkeypatch.setattr(products, "LARGEST_RECYCLED", 4000)
    rng = np.random.default_rng(0)
    values = (rng.integers(1, 200, (700, 9)) * (rng.random((700, 9)) < 0.1)).astype(dtype)
    rows = np.flatnonzero(rng.random(700) < 0.7)
    parts, expected = [form(values[:, :4]), form(values[:, 4:])], scatter_of(values[rows])
    assert_allclose(centred_products(parts, rows).scatter, expected, atol=1e-7)
    some = centred_products(parts, rows, pairs=[(0, 1)])
    assert_allclose(some.blocks[0, 1], expected[:4, 4:], atol=1e-7)
    assert_allclose(some.scatter, np.diag(expected))


@pytest.fixture(params=[True, False], ids=["as integers", "as float32"])
def either_processor(request, monkeypatch):
    monkeypatch.setattr(byte_products, "_has_byte_instructions", lambda: request.param)


@pytest.mark.parametrize("n_rows", [1, 63, 4097, 70_000])
def test_any_mixture_of_8_bit_views_gives_the_moments_of_float64(either_processor, n_rows):
    random = np.random.default_rng(n_rows)
    views = [
        random.integers(0, 256, (2 * n_rows, 37)).astype("u1"),
        np.asfortranarray(random.integers(-128, 128, (2 * n_rows, 5)).astype("i1")),
        random.random((2 * n_rows, 3)) < 0.3,
    ]
    views[0][:, :2] = 255
    rows = np.sort(random.permutation(2 * n_rows)[:n_rows])
    expected = np.hstack(views, dtype="f8")[rows]
    moments = centred_products(views, rows)
    assert_allclose(moments.mean, expected.mean(axis=0), rtol=1e-13)
    expected -= expected.mean(axis=0)
    assert_allclose(moments.scatter, expected.T @ expected, rtol=1e-10, atol=1e-7)
    assert not moments.scatter[:2].any()


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_8_bit_rows_are_multiplied_exactly(either_processor, dtype):
    limits = np.iinfo(dtype)
    rows = np.random.default_rng(0).integers(limits.min, limits.max + 1, (20_001, 4)).astype(dtype)
    # The largest products that there can be, with an odd total.
    rows[:, 0], rows[:, 1], rows[7, 0] = limits.min, limits.max, limits.min + 1
    whole, n_rows = rows.astype(np.int64), len(rows)
    numerators = n_rows * whole.T @ whole - np.outer(whole.sum(axis=0), whole.sum(axis=0))
    expected = [[float(Fraction(int(cell), n_rows)) for cell in row] for row in numerators]
    assert_array_equal(centred_products([rows[:, :2], rows[:, 2:]]).scatter, expected)


def test_every_finite_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(-1, 2)
    no_shift = [np.zeros(2, np.float32)]
    matrix, _ = shifted_rows([halves], np.arange(len(halves)), Precision("float32"), no_shift)
    assert_array_equal(matrix[:, :2], halves.astype(np.float32))


def test_folds_share_the_blocks_own_arrays():
    rows, seen = np.random.default_rng(0).normal(size=(100, 3)), []

    class Recording(JointMoments):
        def summarise(self, block):
            seen.append(block.values["a"])
            return super().summarise(block)

    block = Block(np.arange(100), {"a": rows}, {"a": np.ones(100, bool)})
    folds = ByFold(Recording({"a": 3}), seed=0).summarise(block)
    assert [values is rows for values in seen] == [True] * 5
    assert_allclose(total(folds.parts).scatter, scatter_of(rows))
