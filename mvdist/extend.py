"""The pieces from which another package builds a method. docs/development.md has an example."""

from mvdist.arrays import dense
from mvdist.data.block import Block
from mvdist.engine.passes import Reduction
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.fold_moments import fold_moments
from mvdist.linalg.covariance import mean_pair_correlations
from mvdist.linalg.decompositions import eigh, svd
from mvdist.model.classifier import Classifier, count_classes
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import number, one_of, per_view, positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.reductions.combined import Together
from mvdist.reductions.folds import ByFold
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.samples import RowSample
from mvdist.selection.cross_validation import cross_validate

__all__ = [
    "Block",
    "ByFold",
    "Chain",
    "Classifier",
    "DecisionRule",
    "Embedding",
    "JointMoments",
    "PassRunner",
    "Projection",
    "Reduction",
    "RowSample",
    "SharedSpace",
    "Tags",
    "Together",
    "count_classes",
    "cross_validate",
    "dense",
    "eigh",
    "fold_moments",
    "mean_pair_correlations",
    "number",
    "one_of",
    "per_view",
    "positive_integer",
    "svd",
]
