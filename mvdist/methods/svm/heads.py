"""A fitted kernel classifier: linear functions of banks, and which of them a row gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from mvdist.data.block import Block, Mask
from mvdist.linalg.covariance import Array
from mvdist.methods.svm.banks import Bank, slice_rows
from mvdist.records import storable

# A view without weight still decides the rows that have no better one.
_LEAST_SHARE = 1e-9


@storable("head")
@dataclass(frozen=True)
class Head:
    """`weights` has (landmarks, outputs) for each bank that it uses, by the bank's place."""

    weights: Mapping[int, Array]
    biases: Array

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.biases + sum(columns[bank] @ own for bank, own in self.weights.items())


@storable("heads")
@dataclass(frozen=True)
class Heads:
    """A complete row gets the `joint` head, if there is one. Others get the mean of their views'.

    A view has no say on a class that it never showed. A head with one output gives the margin
    of the second class over the first.

    Attributes
    ----------
    own : each view's own head
    shown : for each view, which classes it showed
    probabilistic : whether outputs are log probabilities, up to a constant for each row
    shares : each view's weight in that mean, if they differ
    """

    banks: tuple[Bank, ...]
    own: Mapping[str, Head]
    joint: Head | None
    shown: Mapping[str, Mask]
    probabilistic: bool = False
    shares: Mapping[str, float] | None = None

    def __call__(self, block: Block) -> Array:
        return self._by_slices(self._decisions, block)

    def outputs(self, head: Head, block: Block) -> Array:
        """Those of another head on the same banks."""
        return self._by_slices(lambda columns, _: head(columns), block)

    def _by_slices(self, work: Callable[[list[Array], list[Mask]], Array], block: Block) -> Array:
        results = []
        for rows in list(block.slices(slice_rows(self.banks))) or [block]:
            present = [rows.present.get(view, np.zeros(len(rows), bool)) for view in self.own]
            results.append(work([bank(rows) for bank in self.banks], present))
            results[-1][~np.any(present, axis=0)] = np.nan
        return np.concatenate(results)

    def _decisions(self, columns: list[Array], present: list[Mask]) -> Array:
        totals, votes = np.zeros((2, len(columns[0]), len(next(iter(self.shown.values())))))
        for (view, head), has in zip(self.own.items(), present, strict=True):
            say = np.outer(has, self.shown[view])
            share = max(self.shares[view], _LEAST_SHARE) if self.shares else 1
            totals += share * np.where(say, self._by_class(head(columns), self.shown[view]), 0)
            votes += share * say
        decisions = np.divide(totals, votes, out=np.full_like(totals, -np.inf), where=votes > 0)
        if self.joint:
            complete = np.all(present, axis=0)
            decisions[complete] = self._by_class(self.joint(columns)[complete], np.array(True))
        return decisions

    def _by_class(self, outputs: Array, shown: Mask) -> Array:
        if self.probabilistic and len(outputs):
            return log_softmax(np.where(shown, outputs, -np.inf), axis=1)
        return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs
