"""The fitted steps that a model applies to each view's rows before anything else."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Mask, Matrix, Positions, dense
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.rows import as_matrix
from mvdist.errors import InputError
from mvdist.features.filling import Fill
from mvdist.features.transforms import Transform
from mvdist.records import storable

# The cells that are made dense at a time. A sparse block may have a thousand times as many.
_SLICE_CELLS = 2**24


@storable("preprocessing")
@dataclass(frozen=True)
class Preprocessing:
    """A function from a block of measured rows to the block that a method models.

    Attributes
    ----------
    transforms : for each view that has any, its transforms in turn
    fills : for each view whose missing cells are filled after its transforms, how
    confounds : the view that the fills depend on, if any
    orders : for each view whose columns come in another order, where the fitted ones lie
    """

    transforms: Mapping[str, tuple[Transform, ...]] = field(default_factory=dict)
    fills: Mapping[str, Fill] = field(default_factory=dict)
    confounds: str | None = None
    orders: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.views)

    @property
    def views(self) -> list[str]:
        """The views that have any steps."""
        return list({**self.transforms, **self.fills})

    def names(self) -> dict[str, str]:
        """Return the steps of each view that has any, as in "log1p+tfidf"."""
        names = {view: [step.name for step in self.transforms.get(view, ())] for view in self.views}
        return {view: "+".join(names[view] + [Fill.name] * (view in self.fills)) for view in names}

    def matching(
        self, fitted: Mapping[str, ViewSpec], given: Mapping[str, ViewSpec]
    ) -> "Preprocessing":
        """Return the same steps for blocks of the `given` views, whose order of columns is kept."""
        views = [view for view in (*self.views, self.confounds) if view and view in given]
        orders = {view: fitted[view].order_of(given[view], view) for view in views}
        return replace(self, orders={view: at for view, at in orders.items() if at is not None})

    def specs(self, views: Mapping[str, ViewSpec]) -> dict[str, ViewSpec]:
        """Return the shapes that these views have after the steps."""
        changed = dict(views)
        for view in self.views:
            spec = views[view]
            changed[view] = replace(
                spec,
                dtype="float64",
                sparse=spec.sparse and self._keeps_sparse(view),
                missing_cells=None if view in self.fills else spec.missing_cells,
            )
        return changed

    def __call__(self, block: Block) -> Block:
        """Return the block after the steps. Its rows keep their hashes, and so their folds."""
        return self.applied(block.with_digests()) if self else block

    def applied(self, block: Block) -> Block:
        """Return the block after the steps, for work that needs no hashes."""
        return replace(block, values={view: self.values(view, block) for view in block.values})

    def values(self, view: str, block: Block) -> Matrix:
        """Return one view's rows (rows, columns) after its steps."""
        if view not in self.views:
            return block.values[view]
        values, order = self._as_fitted(view, block), self.orders.get(view)
        for transform in self.transforms.get(view, ()):
            _require_domain(transform, values, view, block)
            # A row that lacks the view may hold anything.
            with np.errstate(invalid="ignore", divide="ignore"):
                values = transform(values)
        if view in self.fills:
            confounds = dense(self._as_fitted(self.confounds, block)) if self.confounds else None
            values = self.fills[view](values, confounds)
        return as_matrix(values if order is None else values[:, np.argsort(order)])

    def refused_rows(self, view: str, block: Block) -> Mask:
        """Return which rows hold a value that the view's first step cannot take."""
        refused = np.zeros(len(block), bool)
        for transform in self.transforms.get(view, ())[:1]:
            refused[_outside_domain(transform, block.values[view])[0]] = True
        return refused & block.present[view]

    def slices(self, block: Block) -> Iterator[Block]:
        """Cut a block into one or more runs of rows that are small enough to be made dense."""
        width = sum(
            values.shape[1] for view, values in block.values.items() if not self._keeps_sparse(view)
        )
        if width * len(block) <= _SLICE_CELLS:
            return iter([block])
        return block.slices(max(1, _SLICE_CELLS // width))

    def by_slices(self, function: Callable[[Block], NDArray[Any]], block: Block) -> NDArray[Any]:
        """Return a function of measured rows, with a result for each, made a slice at a time."""
        first, *others = map(function, self.slices(block))
        return np.concatenate([first, *others]) if others else first

    def _as_fitted(self, view: str, block: Block) -> Matrix:
        values, order = block.values[view], self.orders.get(view)
        return (values if order is None else values[:, order]).astype(np.float64, copy=False)

    def _keeps_sparse(self, view: str) -> bool:
        return all(transform.keeps_sparse for transform in self.transforms.get(view, ()))


def _outside_domain(transform: Transform, values: Matrix) -> tuple[Positions, ...]:
    """Return the rows and columns of the cells for which the transform is not defined."""
    if transform.needs == "any":
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    return (dense(values) <= 0 if transform.needs == "positive" else values < 0).nonzero()


def _require_domain(transform: Transform, values: Matrix, view: str, block: Block) -> None:
    rows, columns = _outside_domain(transform, values)
    if len(faults := np.flatnonzero(block.present[view][rows])):
        row, column = rows[faults[0]], columns[faults[0]]
        value = values[row, column]
        remedy = "give it the counts as they were measured, before any logarithm or centring"
        if value == 0:
            remedy = f"add a pseudocount, as in '{transform.name}:1' for counts"
        raise InputError(
            f"view {view!r} has {value:g} at row {block.ids.tolist()[row]!r}, column {column}, and "
            f"{transform.name} needs {transform.needs} values; {remedy}"
        )
