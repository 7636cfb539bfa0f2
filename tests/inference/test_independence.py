"""Which rows count as one draw in tests, intervals and reports."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mvdist
from mvdist import InputError
from mvdist.data.block import Block
from mvdist.design.units import independent_units
from mvdist.inference.finding import find

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 90, 5))
ITEMS = np.arange(90) // 3
BLANKED = [
    np.where(np.isin(np.arange(90), rows)[:, None], 0, v)
    for v, rows in ((X, [0, 1, 2]), (Y, [3, 4]))
]
CASES = {
    "distinct": ([X, Y], np.arange(90)),
    "copies": ([X[ITEMS, :1], Y[ITEMS, :1]], ITEMS),
    "copies with blanks": ([view[ITEMS, :2] for view in BLANKED], ITEMS),
    "an item's captions": ([X[ITEMS], Y], ITEMS),
    "classes": ([X[ITEMS % 4], Y], np.arange(90)),
    "ages": ([ITEMS[:, None], Y], np.arange(90)),
    "ratings": (list(RNG.integers(3, size=(2, 90, 2))), np.arange(90)),
    "a filler": ([X * (np.arange(90) > 30)[:, None], Y], np.arange(90)),
}


@pytest.mark.parametrize("case", CASES)
def test_only_repeats_beyond_chance_are_one_draw(case):
    views, expected = CASES[case]
    rows = Block(
        np.arange(90), dict(zip("ab", views, strict=True)), dict.fromkeys("ab", ITEMS >= 0)
    )
    assert_array_equal(independent_units(rows, "ab"), expected)


def test_every_test_keeps_an_item_together():
    views = [X[ITEMS], Y[ITEMS] + 0.5 * RNG.normal(size=Y.shape)]
    model = mvdist.CCA(1).fit(views)
    assert mvdist.permutation_test(model, views, 19).n_groups == 30
    assert find(model, views).n_independent == 30
    for repeated in (views, CASES["copies with blanks"][0]):
        with pytest.raises(InputError, match="67% of the rows are copies"):
            mvdist.wilks_test(repeated)


def test_a_fitted_model_is_tested_with_its_own_views_and_groups():
    model = mvdist.GCCA(1, shrinkage=0, scale=False).fit({"a": X, "b": Y}, groups=ITEMS)
    for test in (mvdist.permutation_test, mvdist.bootstrap):
        with pytest.raises(InputError, match="fitted with groups"):
            test(model, {"a": X, "b": Y})
        with pytest.raises(InputError, match="not to 'c'"):
            test(model, {"a": X, "b": Y, "c": -X}, groups=ITEMS)
