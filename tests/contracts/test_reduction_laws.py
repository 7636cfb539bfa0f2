"""The laws that every reduction obeys, on generated blocks.

Any class of the package with `summarise` and `merge` is a reduction, and needs a line in
`REDUCTIONS`: an example for blocks with the views of `WIDTHS`, alone or inside another reduction.
"""

import copy
import inspect
import sys
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvdist.design.separating import StretchSums
from mvdist.design.stretches import Clock, Stretches
from mvdist.features.filling import Fill
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.maps import Projection, Rescale
from mvdist.features.preprocessing import Preprocessing
from mvdist.features.transforms import UnitLength
from mvdist.fitting.kernel_sample import LandmarkSample
from mvdist.fitting.wide.columns import Sketch
from mvdist.lifecycle.cached_source import FindRows
from mvdist.lifecycle.gate.class_profile import CountAgreement
from mvdist.lifecycle.gate.row_measures import MeasureRows, ReferenceStatistics
from mvdist.lifecycle.gate.wild_rows import RowLimit, WildRowSearch
from mvdist.lifecycle.giant_groups import GroupSizes
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.survey import Survey, row_keys
from mvdist.methods.factor_analysis.posterior import Loadings
from mvdist.methods.factor_analysis.rows import Centring, Standardiser, SumFactors
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.like_outliers import LikeOutliers
from mvdist.methods.latent.mixture import ByCluster, Mixture
from mvdist.methods.latent.reweighted import Reweighted
from mvdist.methods.locality.edges import LandmarkGraph, SumEdges
from mvdist.methods.networks.counting import Extremes, LabelledRanks
from mvdist.methods.networks.patch_moments import PatchMoments
from mvdist.methods.semi_paired.anchors import AnchorProducts, Anchors, AnchorSums
from mvdist.methods.semi_paired.graph_terms import GraphKey
from mvdist.methods.semi_paired.links import moments_by_views
from mvdist.methods.semi_paired.moments import OnPairs
from mvdist.methods.sparse.score_products import ColumnProducts, FoldScores, ScoreProducts
from mvdist.methods.svm.kernels import Inputs, KernelSet, LandmarkKernel, ViewKernel
from mvdist.methods.svm.loss_sums import BinaryTask, LossQuery
from mvdist.methods.svm.losses import SquaredHinge, coupled_hinges
from mvdist.methods.svm.reductions import FeatureMoments, LowMarginRows, SumLosses
from mvdist.methods.svm.training_set import ClassSample, FurtherSample, LabelledRows
from mvdist.metrics.rankings import PartnerRanks
from mvdist.model.decider import Decider
from mvdist.model.partial_rows import PresencePatterns
from mvdist.model.scores import Scorer
from mvdist.reductions.classes import ClassCounts, ClassMoments
from mvdist.reductions.combined import After, OnLabelled, OnViews, Together, WithoutFold
from mvdist.reductions.confusion import Confusion
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.fingerprints import Fingerprinting, Recognising
from mvdist.reductions.folds import ByFold
from mvdist.reductions.mapped import mapped
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.observed_cells import ObservedProducts
from mvdist.reductions.outcomes import Outcome, RegressionErrors, SurveyLabels
from mvdist.reductions.preprocessed import Preprocessed
from mvdist.reductions.presence import ByPresence, PartialRowsByFold
from mvdist.reductions.repeats import CountRepeats
from mvdist.reductions.review_sample import ReviewSample, SampleByPairing
from mvdist.reductions.samples import DistinctRows, RowSample, SampleByPresence, TopRows
from mvdist.reductions.score_sums import SumScoreProducts
from mvdist.reductions.training_notes import ColumnSums
from mvdist.reductions.usable_rows import EveryUsableRow, UsableRows
from mvdist.reporting.view_overlaps import CountOverlaps
from tests.support.laws import WIDTHS, assert_equal_summaries, blocks, random_block
from tests.support.package import package_modules

SQUARE = {view: Projection(np.zeros(n), np.eye(n) + 1) for view, n in WIDTHS.items()}
SCORES = FoldScores(
    {view: np.eye(2, n) / 1e3 for view, n in WIDTHS.items()},
    {view: np.array([0.5, -1]) for view in WIDTHS},
    {"a": np.ones(3)},
    np.arange(10).reshape(5, 2) % 3 > 0,
    seed=3,
    views=tuple(WIDTHS),
)
DENSITY = Density(SQUARE, {view: np.ones((n, 1)) for view, n in WIDTHS.items()}, {"a": 0, "b": 1})
POINTS = np.random.default_rng(0).normal(size=(12, 3))
CENTRING = Rescale(np.zeros(3), np.full(3, 1e-5))
ANCHORS = Anchors(
    "a",
    CENTRING,
    Rescale(np.zeros(3), np.ones(3)),
    POINTS[:7],
    np.arange(7) % 2,
    2,
    {1: POINTS[5:]},
    ["clustered"],
)
SMALL = Scorer({view: Projection(np.zeros(n), np.eye(n, 2) / 1e5) for view, n in WIDTHS.items()})


def landmark_kernel(view, width):
    landmarks = np.random.default_rng(width).normal(size=(4, width))
    scaling = Rescale(np.zeros(width), np.ones(width))
    columns = KernelColumns(Kernel("rbf", 0.3), landmarks)
    return LandmarkKernel((ViewKernel.of(view, scaling, columns),))


USABLE = LabelledRows((1, "x"), ("a", "b"))
CLASS_SAMPLE = ClassSample(USABLE, np.array([[0.5, 0.2], [0.3, 1]]), 3, 0)
KERNELS = (landmark_kernel("a", 3), landmark_kernel("b", 2))
WHITENINGS = {number: kernel.whitening() for number, kernel in enumerate(KERNELS)}
ALONE, JOINT = (Inputs((0,), "a"), Inputs((1,), "b")), Inputs((0, 1))
KERNEL_SET = KernelSet(KERNELS, WHITENINGS, dict(zip("ab", ALONE, strict=True)), JOINT, ())
COUPLED = BinaryTask(ALONE, coupled_hinges([2, 3], 1, 0.1, True), 1)
LINE = np.random.default_rng(0).normal(size=(2, 10))
QUERIES = (
    LossQuery(COUPLED, 0.5, *LINE, (0, 0.5, 1), 0.5),
    LossQuery(BinaryTask((JOINT,), SquaredHinge(2), 0), 0.5, *LINE[:, :9], (0, 1), None),
)
BLOCK = random_block(seed=0, n_rows=60)
REFERENCE = ReferenceStatistics.of(SMALL, BLOCK, [("a",), ("b",), ("a", "b")])
DECIDER = Decider(
    lambda block: np.sin(next(iter(block.values.values()))[:, :2]),
    np.array([1, 2]),
    dict.fromkeys(WIDTHS),
)
IMAGES = {"a": Projection(np.zeros(3), np.sin(np.arange(27.0)).reshape(3, 9) / 1e3)}
REVIEW = ReviewSample(("a", "b"), size=4, row_bytes=40, share=0.7)
REDUCTIONS = {
    "by link": OnPairs(ByFold(moments_by_views(WIDTHS, {}, 2), seed=3)),
    "labelled": Together({"a": OnLabelled(RowSample({"a": 3}, size=7, seed=3), blanks=(2,))}),
    "anchor sums": AnchorSums(ANCHORS),
    "anchor products": AnchorProducts(ANCHORS, {GraphKey(1, True, "clustered"): POINTS[5:] ** 2}),
    "edges": SumEdges(
        {
            view: LandmarkGraph.of(POINTS[:, :n], Rescale(np.zeros(n), np.ones(n)), 3)
            for view, n in WIDTHS.items()
        },
        np.arange(12) % 5,
        seed=3,
        only_shared=False,
    ),
    "sketch": WithoutFold(Sketch({"a": np.ones(3)}, SMALL, same_view=False), seed=3),
    "every usable row": EveryUsableRow(UsableRows(1, None), 1000, 3, 40),
    "scored": After(JointMoments({"a": 2, "b": 2}), SMALL.scored),
    "moments": JointMoments(WIDTHS),
    "factor sums": SumFactors(
        Standardiser(
            Centring({view: Fill.with_means(np.ones(width)) for view, width in WIDTHS.items()}),
            {view: np.full(width, 1e3) for view, width in WIDTHS.items()},
        ),
        tuple(
            Loadings(np.tri(width, 2), np.eye(2), np.ones((width, 2)), np.ones(width))
            for width in WIDTHS.values()
        ),
        n_gapped_columns=0,
    ),
    "observed products": ObservedProducts("a", 3, "b", np.ones(2)),
    "preprocessed": Preprocessed(JointMoments(WIDTHS), Preprocessing({"a": (UnitLength(),)})),
    "mapped": JointMoments(
        dict.fromkeys(WIDTHS, 4),
        {view: Projection(np.full(n, 5.0), np.eye(n, 4) + 1) for view, n in WIDTHS.items()},
    ),
    "five folds": ByFold(JointMoments(WIDTHS), seed=3),
    "one fold": ByFold(JointMoments(WIDTHS), seed=3, n_apart=1),
    "sample": RowSample(WIDTHS, size=7, seed=3),
    "distinct": DistinctRows(9, ("a", "b")),
    "presence": PartialRowsByFold(ByPresence(WIDTHS, 1, 10**6), seed=3, n_apart=1),
    "cross moments": CrossMoments(WIDTHS, ((0, 1), (1, 1))),
    "score sums": SumScoreProducts(SMALL.maps, {"a": np.tri(2), "b": np.ones((2, 1))}),
    "column products": ColumnProducts(SCORES, "a", 3),
    "score products": ScoreProducts(SCORES, 2),
    "reweighted": Reweighted(WIDTHS, (), DENSITY, 4, (2, 4)),
    "reweighted without like outliers": Reweighted(
        WIDTHS, (), DENSITY, 4, (2, 4), like_outliers=LikeOutliers(SMALL.maps, SMALL.maps)
    ),
    "by cluster": ByCluster(
        SMALL.maps, Mixture(np.ones(3) / 3, np.eye(2, 4), np.array([np.eye(4)] * 2), (0, 0), 4)
    ),
    "class counts": ClassCounts(list(WIDTHS)),
    "class moments": ClassMoments(WIDTHS, [1, "x"], np.array([[2.0, 3], [1, 5]])),
    "fingerprints": Fingerprinting(JointMoments(WIDTHS)),
    "recognised": Recognising({"a": np.arange(3, dtype="u8"), "/rows": np.arange(2, dtype="u8")}),
    "extremes": Extremes(),
    "partner ranks": PartnerRanks("a", np.tanh, POINTS, np.linspace(-1, 1, 12)),
    "mapped sample": After(RowSample(WIDTHS, size=7, seed=3), partial(mapped, maps=SQUARE)),
    "landmark sample": LandmarkSample(11, 5, UsableRows(1, None), 3),
    "class sample": CLASS_SAMPLE,
    "further sample": FurtherSample(USABLE, np.full((2, 2), 0.8), 3, 0, CLASS_SAMPLE),
    "low margins": LowMarginRows(USABLE, KERNELS, ((COUPLED, LINE[0]),), 2.0, 7, 0),
    "svm losses": SumLosses(USABLE, KERNELS, np.array([1.0, 2]), QUERIES),
    "svm losses of a part": SumLosses(USABLE, KERNELS, np.ones(2), QUERIES, CLASS_SAMPLE),
    "kernel class moments": FeatureMoments(USABLE, KERNEL_SET, (JOINT, *ALONE)),
    "column sums": ColumnSums(WIDTHS),
    "presence patterns": PresencePatterns(),
    "stretch sums": StretchSums(Stretches(Clock(0, 1), 9, 2, 1, 50), WIDTHS),
    "confusion": Confusion(lambda block: block.ids % 2),
    "labels": SurveyLabels(("a", "b")),
    "with outcome": After(JointMoments(WIDTHS | {"y": 2}), Outcome("y", (1, "x"))),
    "regression errors": OnLabelled(
        RegressionErrors(lambda block: np.sin(block.ids)[:, None]), ("x",)
    ),
    "sample by presence": SampleByPresence(11, 5),
    "review sample": REVIEW,
    "sample by pairing": SampleByPairing(("a", "b"), 4),
    "repeats": CountRepeats(("a", "b"), limit=9),
    "top rows": TopRows(
        lambda block: (block.ids % 3 - 1, block.ids % 4.0), copy.copy, (2, 5), 3, 40
    ),
    "overlaps": CountOverlaps(("a", "b")),
    "labelled ranks": LabelledRanks(3),
    "patches": OnViews(
        After(PatchMoments({"a": ()}, (3, 3), 2, "patch"), partial(mapped, maps=IMAGES)), ("a",)
    ),
    "agreement": CountAgreement(DECIDER, knows_labels=True),
    "group sizes": GroupSizes(tuple(BLOCK.fold_keys()[:4].tolist())),
    "found": FindRows(row_keys(BLOCK)[:9]),
    "measures": MeasureRows(REFERENCE, SMALL),
    "survey": Survey(Holdout(0.5), SampleByPresence(7, 5)),
    "wild rows": WildRowSearch(
        {"a": RowLimit(np.full(3, -1.5), np.full(3, 1e5 + 1.5))}, JointMoments(WIDTHS)
    ),
}
# These summaries list things in the order of the blocks, so they are compared without that order.
UNORDERED = {
    "review sample": REVIEW.rows,
    "labelled ranks": lambda found: replace(found, ranks=np.sort(found.ranks)),
    "survey": lambda found: replace(found, tally=found.tally.sum(axis=0)),
    "wild rows": lambda found: (replace(found[0], ids=np.sort(found[0].ids)), found[1]),
}


def assert_same_summary(name, actual, expected):
    comparable = UNORDERED.get(name, lambda summary: summary)
    assert_equal_summaries(comparable(actual), comparable(expected))


def test_every_reduction_has_an_example():
    defined = {
        kind
        for module in package_modules()
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and Protocol not in kind.__bases__
        if hasattr(kind, "summarise") and hasattr(kind, "merge") and not inspect.isabstract(kind)
    }
    assert JointMoments in defined
    exercised = set()

    def record(frame, event, _):
        if event == "call" and frame.f_code.co_name == "summarise":
            exercised.update(type(frame.f_locals["self"]).__mro__)

    sys.setprofile(record)
    try:
        for reduction in REDUCTIONS.values():
            reduction.summarise(BLOCK)
    finally:
        sys.setprofile(None)
    missing = sorted(f"{kind.__module__}.{kind.__name__}" for kind in defined - exercised)
    assert not missing, f"add a line to REDUCTIONS for each of {missing}"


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
    assert_same_summary(name, summaries[0], reduction.summarise(block))


@pytest.mark.parametrize("name", REDUCTIONS)
@given(block=blocks())
def test_empty_blocks_change_nothing_and_inputs_stay(name, block):
    reduction, block_before = REDUCTIONS[name], copy.deepcopy(block)
    summary, empty = reduction.summarise(block), reduction.summarise(block.take(slice(0)))
    other = reduction.summarise(block.take(slice(None, None, 2)))
    summary_before, other_before = copy.deepcopy((summary, other))
    reduction.merge(summary, other)
    assert_equal_summaries((summary, other), (summary_before, other_before))
    assert_same_summary(name, reduction.merge(empty, summary), summary_before)
    assert_same_summary(name, reduction.merge(summary, empty), summary_before)
    assert_equal_summaries(block, block_before)
