"""MATLAB's cell arrays of views, as `scipy.io.loadmat` gives them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.errors import InputError, listing


def is_cell_array(data: Any) -> bool:
    """Whether it is an array of objects that are all matrices."""
    if not (isinstance(data, np.ndarray) and data.dtype == object and data.size):
        return False
    return all(_is_matrix(cell) for cell in data.flat)


def _is_matrix(cell: Any) -> bool:
    return (isinstance(cell, np.ndarray) or sparse.issparse(cell)) and cell.ndim >= 2


def items_are_columns(shapes: Sequence[Sequence[int]], lengths: Collection[int] = ()) -> bool:
    """Whether matrices of these shapes can only be views if their columns are the items.

    `lengths` are those of the label vectors beside them. Rows that match those are the items.
    Otherwise the columns are, if they agree in number and the rows do not, or if they match.
    """
    heights, widths = ({shape[axis] for shape in shapes} for axis in (0, -1))
    if len(widths) != 1 or any(len(shape) != 2 for shape in shapes):
        return False
    if heights <= set(lengths):
        return False
    return len(heights) > 1 or widths <= set(lengths)


def may_have_items_in_columns(shapes: Sequence[Sequence[int]], lengths: Collection[int]) -> bool:
    """Whether several wide matrices have one shape, and no labels say which axis has the items."""
    first = tuple(shapes[0])
    is_wide = len(first) == 2 and 1 < first[0] < first[1] and not set(first) & set(lengths)
    return is_wide and len(shapes) > 1 and all(tuple(shape) == first for shape in shapes)


def views_of_cells(cells: Any, lengths: Collection[int] = ()) -> list[Any]:
    """Return the matrices of a cell array, in MATLAB's order, with the items as rows."""
    views = list(cells.ravel(order="F"))
    shapes = [view.shape for view in views]
    if may_have_items_in_columns(shapes, lengths):
        raise InputError(
            f"the cells all have shape {shapes[0]}, so the items may be their rows or columns; "
            "pass list(cells.flat) for rows, or [cell.T for cell in cells.flat] for columns"
        )
    return [view.T for view in views] if items_are_columns(shapes, lengths) else views


def views_of_variables(variables: Mapping[str, Any]) -> list[Any]:
    """Return the views in the one cell array of a whole file."""
    named = {name: value for name, value in variables.items() if not name.startswith("__")}
    cell_arrays = [
        value
        for value in named.values()
        if is_cell_array(value) and any(min(cell.shape) > 1 for cell in value.flat)
    ]
    if len(cell_arrays) != 1:
        raise InputError(
            f"the MATLAB file has the variables {listing(named)}, and not one cell array of views; "
            "pick the views, as in fit(variables['X']) or fit([variables['X1'], variables['X2']])"
        )
    arrays = [value for value in named.values() if isinstance(value, np.ndarray)]
    arrays += [cell for cells in filter(is_cell_array, arrays) for cell in cells.flat]
    vectors = (as_vector(array) for array in arrays if isinstance(array, np.ndarray))
    lengths = [len(vector) for vector in vectors if looks_like_labels(vector)]
    return views_of_cells(cell_arrays[0], lengths)


def as_vector(array: NDArray[Any]) -> NDArray[Any]:
    """Return a row, a column or a cell array of single values with one axis; else the array."""
    if sum(size != 1 for size in array.shape) > 1:
        return array
    vector = array.ravel()
    if vector.dtype == object and all(isinstance(v, np.ndarray) and v.size < 2 for v in vector):
        return np.array([cell.item() if cell.size else None for cell in vector], dtype=object)
    return vector


def looks_like_labels(vector: NDArray[Any]) -> bool:
    """Whether it has a few values, each several times, unlike the features' names or means."""
    if vector.ndim != 1 or not all(np.isscalar(value) for value in vector[:1]):
        return False
    return 1 < len(set(map(str, vector.tolist()))) <= len(vector) / 2
