"""Which rows the samplers draw. The laws of reductions cover their merging."""

import numpy as np
from numpy.testing import assert_array_equal

from mvdist.data.block import Block
from mvdist.data.hashing import hash_names, scramble
from mvdist.reductions.samples import RowSample, SampleByPresence, is_drawn

IDS = np.arange(300)


def block_with(present):
    return Block(IDS, dict.fromkeys(present, IDS[:, None] * 1.0), present)


def test_a_uniform_sample_is_the_rows_whose_ids_hash_lowest():
    block = block_with({"a": IDS % 2 == 0, "b": IDS % 3 == 0})
    # Spelt out, because fitted models change if the hash or its purpose does.
    expected = sorted(IDS[::2], key=lambda name: scramble(hash_names(np.array([name])), 7, 2)[0])
    rows = RowSample({"a": 1}, 20, 7).summarise(block).rows
    assert_array_equal(rows.ids, expected[:20])
    assert (list(rows.values), list(rows.present)) == (["a"], ["a", "b"])


def test_rare_combinations_of_many_views_get_an_equal_share():
    present = {f"view{index:02}": np.ones(300, bool) for index in range(70)}
    present["view68"], present["view69"] = IDS >= 3, IDS < 280
    ids = SampleByPresence(23, 70).summarise(block_with(present)).rows.ids
    assert_array_equal(np.histogram(ids, [0, 3, 280, 300])[0], [3, 10, 10])


def test_ids_are_drawn_with_their_own_probabilities():
    drawn = is_drawn(np.arange(30_000), np.resize([0, 0.3, 1], 30_000), 0, 0)
    assert_array_equal(drawn.reshape(-1, 3).mean(axis=0).round(1), [0, 0.3, 1])
