"""The kernel features of a fit's sampled rows, on which its penalties are chosen."""

from functools import cached_property

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.loss_sums import FeatureRows
from mvdist.methods.svm.training_set import TrainingSet


class SampleFeatures:
    """The features of the sampled rows, which are computed when they are first needed."""

    def __init__(self, training: TrainingSet, kernel_set: KernelSet) -> None:
        self.training, self.kernel_set = training, kernel_set

    @cached_property
    def rows(self) -> FeatureRows:
        """The sample's features, with weights that undo its surplus of rare classes and views."""
        return self._features(self.training.sample, self.stands_for / self.stands_for.mean())

    @cached_property
    def variances(self) -> Array:
        """For each kernel, the sum of the variances of its features."""
        return np.array([features.var(axis=0).sum() for features in self.rows.features])

    def best_ridge(self, inputs: Inputs, kernel_weights: Array | None = None) -> float:
        """Return the ridge that cross-validation finds for least squares on these inputs."""
        sample = self.training.sample
        used = np.ones(len(sample), bool) if inputs.view is None else sample.present[inputs.view]
        roots = np.ones(len(inputs.kernels)) if kernel_weights is None else np.sqrt(kernel_weights)
        weighted = zip(inputs.kernels, roots, strict=True)
        features = np.hstack(
            [self.rows.features[index][used] * root for index, root in weighted if root]
        )
        return self.training.best_ridge(features, sample.take(used), inputs.view).ridge

    @cached_property
    def stands_for(self) -> Array:
        """How many training rows each sampled row represents."""
        return 1 / self.training.sampler.chances(self.training.sample)

    def _features(self, block: Block, weights: Array | float) -> FeatureRows:
        codes = self.training.usable.codes(block)
        weights = weights * self.training.class_weights[codes]
        return FeatureRows(self.kernel_set.features(block), block.present, codes, weights)
