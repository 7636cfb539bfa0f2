"""A bank is one kernel's columns: its values between rows and landmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.kernels import KernelColumns
from mvdist.features.maps import Rescale, ScaleColumns
from mvdist.linalg.covariance import TOO_EXTREME, Array
from mvdist.linalg.decompositions import eigh
from mvdist.records import storable

# Hessians are summed before they are whitened, so fainter directions would be mostly rounding.
_RANK_TOLERANCE = 1e-7
_SLICE_BYTES = 8 * 2**20
_FEWEST_SLICE_ROWS = 512

ViewKernel = tuple[Rescale | ScaleColumns, KernelColumns]


@storable("factor")
@dataclass(frozen=True)
class Factor:
    """One view's kernel, divided by `size`. A row that lacks the view gets the `usual` values."""

    view: str
    scaling: Rescale | ScaleColumns
    columns: KernelColumns
    size: float
    usual: Array

    def __call__(self, block: Block) -> Array:
        present = block.present.get(self.view)
        if present is not None and len(present) and present.all():
            return self._of(block)
        values = np.tile(self.usual, (len(block), 1))
        if present is not None and present.any():
            values[present] = self._of(block.take(present))
        return values

    def _of(self, block: Block) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.columns(self.scaling(block.values[self.view]))
            if self.size != 1:
                values /= self.size
            if not np.isfinite(np.vdot(values, values)):
                raise InputError(TOO_EXTREME)
        return values


@storable("bank")
@dataclass(frozen=True)
class Bank:
    """The product of some views' kernels, whose landmarks are the same rows."""

    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, kernels: Sequence[tuple[str, ViewKernel]]) -> tuple["Bank", Array]:
        """Each kernel is scaled to a mean diagonal of 1. Also gives the landmarks' own columns."""
        factors, grams = [], []
        for view, (scaling, columns) in kernels:
            gram = columns(columns.landmarks)
            size = float(gram.diagonal().mean())
            size = 1.0 if size == 0 or abs(size - 1) < 1e-9 else size
            grams.append(gram / size)
            factors.append(Factor(view, scaling, columns, size, grams[-1].mean(axis=0)))
        return cls(tuple(factors)), np.prod(grams, axis=0)

    def __call__(self, block: Block) -> Array:
        values = self.factors[0](block)
        for factor in self.factors[1:]:
            values *= factor(block)
        return values

    @property
    def width(self) -> int:
        return self.factors[0].columns.width


def whitening(gram: Array) -> Array:
    """Columns times this are Nyström features, whose inner products approximate the kernel."""
    values, vectors = eigh(gram)
    kept = values > _RANK_TOLERANCE * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def slice_rows(banks: Sequence[Bank]) -> int:
    """How many rows' columns to hold at a time."""
    width = sum(bank.width for bank in banks)
    return max(_SLICE_BYTES // (8 * width), _FEWEST_SLICE_ROWS, width)


def features(banks: Sequence[Bank], bases: Mapping[int, Array], block: Block) -> list[Array]:
    """Each bank's columns, times its whitening if it has one."""
    return [
        bank(block) @ bases[index] if index in bases else bank(block)
        for index, bank in enumerate(banks)
    ]
