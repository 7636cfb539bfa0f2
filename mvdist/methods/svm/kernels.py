"""The kernels of a classifier, which turn rows into their kernel values with landmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array, Matrix
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.kernels import KernelColumns
from mvdist.features.nystroem import InputScale, Scaling
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.linalg.decompositions import eigh
from mvdist.records import storable

# Hessians are summed before they are whitened, so fainter directions would be mostly rounding.
_RANK_TOLERANCE = 1e-7
_SLICE_BYTES = 8 * 2**20
_FEWEST_SLICE_ROWS = 512


@storable("factor", stored_as={"mean_diagonal": "size", "mean_values": "usual"})
@dataclass(frozen=True)
class ViewKernel:
    """One view's kernel values over `mean_diagonal`. A row without the view gets `mean_values`."""

    view: str
    scaling: Scaling
    columns: KernelColumns
    mean_diagonal: float
    mean_values: Array

    @classmethod
    def of(cls, view: str, scaling: Scaling, columns: KernelColumns) -> "ViewKernel":
        """Return the kernel with both means taken over its landmarks."""
        gram = columns(columns.landmarks)
        diagonal = float(gram.diagonal().mean())
        diagonal = 1.0 if diagonal == 0 or abs(diagonal - 1) < 1e-9 else diagonal
        return cls(view, scaling, columns, diagonal, (gram / diagonal).mean(axis=0))

    def __call__(self, block: Block) -> Array:
        present = block.present.get(self.view)
        if present is not None and len(present) and present.all():
            return self._values(block)
        values = np.tile(self.mean_values, (len(block), 1))
        if present is not None and present.any():
            values[present] = self._values(block.take(present))
        return values

    def gram_of(self, rows: Matrix) -> Array:
        """Return the kernel between all of these rows (rows, columns) of the view."""
        scaled = self.scaling(rows)
        return self.columns.kernel(scaled, scaled) / self.mean_diagonal

    def _values(self, block: Block) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.columns(self.scaling(block.values[self.view]))
            if self.mean_diagonal != 1:
                values /= self.mean_diagonal
            if not np.isfinite(np.vdot(values, values)):
                raise InputError(TOO_EXTREME)
        return values


@storable("bank")
@dataclass(frozen=True)
class LandmarkKernel:
    """One view's kernel, or the product of several whose landmarks are the same rows."""

    factors: tuple[ViewKernel, ...]

    def __call__(self, block: Block) -> Array:
        """Return the kernel values (rows, landmarks)."""
        values = self.factors[0](block)
        for factor in self.factors[1:]:
            values *= factor(block)
        return values

    @property
    def width(self) -> int:
        return self.factors[0].columns.width

    def gram(self) -> Array:
        """Return the kernel between the landmarks."""
        grams = [part.columns(part.columns.landmarks) / part.mean_diagonal for part in self.factors]
        return np.prod(grams, axis=0)

    def whitening(self) -> Array:
        """Return the matrix (landmarks, rank) that turns kernel values into Nyström features."""
        values, vectors = eigh(self.gram())
        kept = values > _RANK_TOLERANCE * values[-1]
        return vectors[:, kept] / np.sqrt(values[kept])


@storable("bank_output", stored_as={"kernels": "banks"})
@dataclass(frozen=True)
class Inputs:
    """What one linear function reads: the kernels with these numbers, on rows that have `view`.

    Without a view, it is defined on every row.
    """

    kernels: tuple[int, ...]
    view: str | None = None


@storable("kernel_banks", stored_as={"kernels": "banks", "whitenings": "bases", "by_view": "own"})
@dataclass(frozen=True)
class KernelSet:
    """All the kernels of one fit, and which of them each linear function reads.

    Attributes
    ----------
    kernels : tuple of LandmarkKernel
        Each view's kernels, and last their product if there is one.
    whitenings : dict of arrays
        Each kernel's whitening by its number. It is empty if the features are the kernel values.
    by_view, joint : Inputs
        Those of each view's function, and of the function of all the views.
    scales : tuple
        How the columns were scaled for each of the views' kernels.
    """

    kernels: tuple[LandmarkKernel, ...]
    whitenings: Mapping[int, Array]
    by_view: dict[str, Inputs]
    joint: Inputs
    scales: tuple[InputScale, ...]

    @property
    def widths(self) -> list[int]:
        """How many features each kernel gives."""
        return [
            self.whitenings[index].shape[1] if self.whitenings else kernel.width
            for index, kernel in enumerate(self.kernels)
        ]

    @property
    def functions(self) -> list[Inputs]:
        """The joint inputs and then each view's. With one view, those are the same."""
        by_view = list(self.by_view.values())
        return by_view if by_view[0].kernels == self.joint.kernels else [self.joint, *by_view]

    def features(self, block: Block) -> list[Array]:
        """Return each kernel's features (rows, width)."""
        return [
            kernel(block) @ self.whitenings[index] if self.whitenings else kernel(block)
            for index, kernel in enumerate(self.kernels)
        ]


def slice_rows(kernels: Sequence[LandmarkKernel]) -> int:
    """Return how many rows' kernel values to hold at a time."""
    width = sum(kernel.width for kernel in kernels)
    return max(_SLICE_BYTES // (8 * width), _FEWEST_SLICE_ROWS, width)
