"""The laws that every reduction obeys, on generated blocks."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mvdist.data.block import Block
from mvdist.data.hashing import digest_rows, hash_names
from mvdist.features.maps import Projection, Rescale
from mvdist.fitting.wide.sketches import Sketch
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.reweighted import Reweighted
from mvdist.methods.networks.extremes import Extremes
from mvdist.methods.semi_paired.anchor_sums import AnchorProducts, AnchorSums
from mvdist.methods.semi_paired.anchors import Anchors
from mvdist.methods.semi_paired.evidence import moments_by_link
from mvdist.methods.sparse.score_products import ColumnProducts, FoldScores, ScoreProducts
from mvdist.metrics.partner_ranks import Rivals
from mvdist.model.scores import Scorer
from mvdist.reductions.classes import ClassCounts, ClassMoments
from mvdist.reductions.combined import After, OnLabelled, Together, WithoutFold
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.fingerprints import Fingerprinting, Recognising
from mvdist.reductions.folds import ByFold, fold_numbers
from mvdist.reductions.mapped import Mapped
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.pairs import OnPairs
from mvdist.reductions.presence import ByPresence, PartialRowsByFold
from mvdist.reductions.samples import DistinctRows, RowSample
from tests.support.laws import WIDTHS, assert_equal_summaries, blocks

SQUARE = {view: Projection(np.zeros(n), np.eye(n) + 1) for view, n in WIDTHS.items()}
SCORES = FoldScores(
    {view: np.eye(2, n) / 1e3 for view, n in WIDTHS.items()},
    {view: np.array([0.5, -1]) for view in WIDTHS},
    {"a": np.ones(3)},
    np.arange(10).reshape(5, 2) % 3 > 0,
    seed=3,
)
DENSITY = Density(SQUARE, {view: np.ones((n, 1)) for view, n in WIDTHS.items()}, {"a": 0, "b": 1})
POINTS = np.random.default_rng(0).normal(size=(12, 3))
CENTRING = Rescale(np.zeros(3), np.full(3, 1e-5))
ANCHORS = Anchors.of(
    Rescale(np.zeros(3), np.ones(3)),
    POINTS[:7],
    np.arange(7) % 2,
    {1: POINTS[5:]},
    ["clustered"],
    2,
)
SMALL = Scorer({view: Projection(np.zeros(n), np.eye(n, 2) / 1e5) for view, n in WIDTHS.items()})
REDUCTIONS = {
    "by link": OnPairs(ByFold(moments_by_link(WIDTHS, {}), seed=3)),
    "labelled": Together({"a": OnLabelled(RowSample({"a": 3}, size=7, seed=3), blanks=(2,))}),
    "anchor sums": AnchorSums("a", ANCHORS, CENTRING),
    "anchor products": AnchorProducts("a", ANCHORS, CENTRING, {(1, "clustered"): POINTS[5:] ** 2}),
    "sketch": WithoutFold(
        Sketch({"a": np.ones(3)}, SMALL.scores, ("a", "b"), 2, own=False), seed=3
    ),
    "scored": After(JointMoments({"a": 2, "b": 2}), SMALL.scored),
    "moments": JointMoments(WIDTHS),
    "mapped": JointMoments.of_maps(
        {view: Projection(np.full(n, 5.0), np.eye(n, 4) + 1) for view, n in WIDTHS.items()}
    ),
    "five folds": ByFold(JointMoments(WIDTHS), seed=3),
    "one fold": ByFold(JointMoments(WIDTHS), seed=3, n_apart=1),
    "sample": RowSample(WIDTHS, size=7, seed=3),
    "distinct": DistinctRows(9, ("a", "b")),
    "presence": PartialRowsByFold(ByPresence(WIDTHS, 1, 10**6), seed=3, n_apart=1),
    "cross moments": CrossMoments(WIDTHS, ((0, 1), (1, 1))),
    "column products": ColumnProducts(SCORES, "a", 3),
    "score products": ScoreProducts(SCORES, 2),
    "reweighted": Reweighted(WIDTHS, DENSITY, 4, (2, 4)),
    "class counts": ClassCounts(list(WIDTHS)),
    "class moments": ClassMoments(WIDTHS, [1, "x"], np.array([[2.0, 3], [1, 5]])),
    "fingerprints": Fingerprinting(JointMoments(WIDTHS)),
    "recognised": Recognising({"a": np.arange(3, dtype="u8"), "/rows": np.arange(2, dtype="u8")}),
    "extremes": Extremes(),
    "rivals": Rivals("a", np.tanh, POINTS, np.linspace(-1, 1, 12)),
    "mapped sample": Mapped(RowSample(WIDTHS, size=7, seed=3), SQUARE),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@given(block=blocks(), data=st.data())
def test_any_split_and_merge_order_give_the_same_summary(name, block, data):
    reduction = REDUCTIONS[name]
    order = np.array(data.draw(st.permutations(range(len(block)))), int)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(block)), max_size=6)))
    summaries = [reduction.summarise(block.take(rows)) for rows in np.split(order, cuts)]
    while len(summaries) > 1:
        first, second = (summaries.pop(data.draw(st.integers(0, len(summaries) - 1))) for _ in "ab")
        summaries.append(reduction.merge(first, second))
    assert_equal_summaries(summaries[0], reduction.summarise(block))


@pytest.mark.parametrize("name", REDUCTIONS)
@given(block=blocks())
def test_empty_blocks_change_nothing_and_inputs_stay(name, block):
    reduction, block_before = REDUCTIONS[name], copy.deepcopy(block)
    summary, empty = reduction.summarise(block), reduction.summarise(block.take(slice(0)))
    summary_before = copy.deepcopy(summary)
    reduction.merge(summary, summary)
    assert_equal_summaries(reduction.merge(empty, summary), summary_before)
    assert_equal_summaries(reduction.merge(summary, empty), summary_before)
    assert_equal_summaries(block, block_before)


@given(block=blocks())
def test_moments_are_those_of_the_complete_rows(block):
    rows = np.hstack(list(block.values.values()))
    rows = rows[~np.isnan(rows).any(axis=1)]
    moments = REDUCTIONS["moments"].summarise(block)
    assert moments.n_rows == len(rows)
    if len(rows) > 1:
        assert_allclose(moments.mean, rows.mean(axis=0), atol=1e-12)
        assert_allclose(moments.covariance([3, 2]).matrix, np.cov(rows.T), atol=1e-9)


def all_present(values):
    return Block(np.arange(len(values)), {"a": values}, {"a": np.ones(len(values), bool)})


def test_folds_are_even_on_rows_that_differ_little():
    bits = (np.arange(2**14)[:, None] >> np.arange(14)) & 1
    for values in (bits, 2.0 * bits - 1):
        assert len(np.unique(digest_rows(values))) == len(values)
        counts = np.bincount(fold_numbers(all_present(values).fold_keys(), 0).astype(int))
        assert_allclose(counts / len(values), 0.2, atol=0.015)


def test_a_sample_is_uniform_and_follows_the_seed():
    block = all_present(np.zeros((20_000, 1)))
    first, second = (RowSample({"a": 1}, 2000, seed).summarise(block).rows.ids for seed in (0, 1))
    assert_allclose(np.bincount(first // 5000) / 2000, 0.25, atol=0.03)
    assert len(np.intersect1d(first, second)) == pytest.approx(200, abs=50)


def test_digests_ignore_dtype_sparsity_and_the_sign_of_zero():
    values = np.random.default_rng(0).integers(0, 3, size=(50, 4))
    for same in (values.astype("u1"), np.where(values, values, -0.0), sparse.csr_array(values)):
        assert_array_equal(digest_rows(same), digest_rows(values))


def test_hashes_never_change():
    assert digest_rows(np.array([[1.5, 0, -2]])).tolist() == [4968908121140419780]
    assert hash_names(np.array([7])).tolist() == [7191089600892374487]
    assert hash_names(np.array(["sample é"], object)).tolist() == [3015525206834875623]
