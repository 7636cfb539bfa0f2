"""The passes of the kernel classifiers: sums of losses, rows near the margin, and class moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mvdist.arrays import Array, Codes
from mvdist.data.block import Block
from mvdist.linalg.moments import Moments
from mvdist.methods.svm.kernels import Inputs, KernelSet, LandmarkKernel, slice_rows
from mvdist.methods.svm.loss_sums import BinaryTask, FeatureRows, LossQuery, LossSums, sum_losses
from mvdist.methods.svm.training_set import ClassSample, LabelledRows
from mvdist.records import storable
from mvdist.reductions.classes import ClassMoments
from mvdist.reductions.samples import Purpose, Sampler


@dataclass(frozen=True)
class SumLosses:
    """The answer to each query. A slice's kernel values are computed once for them all.

    With a `part`, only the rows that it draws are used, weighted so that they stand for all.
    """

    usable: LabelledRows
    kernels: tuple[LandmarkKernel, ...]
    class_weights: Array
    queries: tuple[LossQuery, ...]
    part: ClassSample | None = None

    @property
    def summary_bytes(self) -> int:
        return sum(8 * len(query.weights) ** 2 for query in self.queries if query.at is not None)

    @property
    def scratch_bytes(self) -> int:
        return 2 * self.summary_bytes + _scratch_bytes(self.kernels)

    def summarise(self, block: Block) -> tuple[LossSums, ...]:
        block = block.take(self.part.draws(block)) if self.part else block
        slices = self.usable.slices(block, slice_rows(self.kernels))
        return reduce(self.merge, (self._of_slice(rows, codes) for rows, codes in slices))

    def merge(self, first: Sequence[LossSums], second: Sequence[LossSums]) -> tuple[LossSums, ...]:
        return tuple(map(add, first, second))

    def _of_slice(self, block: Block, codes: Codes) -> tuple[LossSums, ...]:
        columns = [kernel(block) for kernel in self.kernels]
        weights = self.class_weights[codes] / (self.part.chances(block) if self.part else 1)
        rows = FeatureRows(columns, block.present, codes, weights)
        return tuple(sum_losses(query, rows) for query in self.queries)


@dataclass(frozen=True)
class LowMarginRows(Sampler):
    """The `size` rows with the lowest margins `below` a limit, in any of some tasks.

    Each task comes with its weights. The sample's costs are the margins, in rising order.
    """

    usable: LabelledRows
    kernels: tuple[LandmarkKernel, ...]
    tasks: tuple[tuple[BinaryTask, Array], ...]
    below: float
    size: int
    summary_bytes: int
    seed = 0
    purpose = Purpose.BY_CLASS

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes + _scratch_bytes(self.kernels)

    def classify(self, block: Block) -> tuple[Codes, Array]:
        slices = self.usable.slices(block, slice_rows(self.kernels))
        margins = np.full(len(block), np.inf)
        margins[self.usable.codes(block) >= 0] = np.concatenate(
            [self._margins(rows, codes) for rows, codes in slices]
        )
        return np.where(margins < self.below, 0, -1), margins

    def quota(self, groups: Codes) -> int:
        return self.size

    def _margins(self, block: Block, codes: Codes) -> Array:
        columns = [kernel(block) for kernel in self.kernels]
        rows = FeatureRows(columns, block.present, codes, np.ones(len(codes)))
        return np.min([task.lowest_margins(rows, weights) for task, weights in self.tasks], axis=0)


@storable("kernel_class_moments")
@dataclass(frozen=True)
class FeatureMoments:
    """For each function, the `Moments` by class of its kernels' features side by side."""

    usable: LabelledRows
    kernel_set: KernelSet
    functions: tuple[Inputs, ...]

    @property
    def _by_class(self) -> ClassMoments:
        """Takes a block with one view for each function, named by its number."""
        widths, classes = np.array(self.kernel_set.widths), self.usable.classes
        by_name = {
            str(number): int(widths[list(inputs.kernels)].sum())
            for number, inputs in enumerate(self.functions)
        }
        return ClassMoments(by_name, classes, np.ones((len(by_name), len(classes))))

    @property
    def summary_bytes(self) -> int:
        return self._by_class.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self._by_class.scratch_bytes + _scratch_bytes(self.kernel_set.kernels)

    def summarise(self, block: Block) -> tuple[Moments, ...]:
        slices = self.usable.slices(block, slice_rows(self.kernel_set.kernels))
        return reduce(self.merge, (self._of_slice(rows) for rows, _ in slices))

    def merge(self, first: Sequence[Moments], second: Sequence[Moments]) -> tuple[Moments, ...]:
        return self._by_class.merge(first, second)

    def _of_slice(self, block: Block) -> tuple[Moments, ...]:
        features, everywhere = self.kernel_set.features(block), np.ones(len(block), bool)
        values, present = {}, {}
        for number, inputs in enumerate(self.functions):
            values[str(number)] = np.hstack([features[kernel] for kernel in inputs.kernels])
            present[str(number)] = everywhere if inputs.view is None else block.present[inputs.view]
        return self._by_class.summarise(Block(block.ids, values, present, block.labels))


def _scratch_bytes(kernels: Sequence[LandmarkKernel]) -> int:
    return 5 * 8 * slice_rows(kernels) * sum(kernel.width for kernel in kernels)
