"""Turn the arrays, tables or corpus that a user passes as `views` into a corpus."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from scipy import sparse

from mvdist.data.annotations import aligned_labels, group_names
from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.base import Corpus, ImageSpec
from mvdist.data.foreign_zarr import ForeignZarr, is_zarr_array, with_visible_sources
from mvdist.data.frame_keys import refuse_key_columns
from mvdist.data.frames import frame_values
from mvdist.data.labelled import (
    LabelledArray,
    index_of,
    labelled_views,
    refuse_codes,
    unpacked,
    with_labels,
)
from mvdist.data.pairing import ids_of, pair
from mvdist.data.rows import ViewRows, as_matrix, as_rows
from mvdist.errors import InputError, listing

Views = Corpus | Mapping[str, Any] | Sequence[Any]

_RIGHT_CALL = "pass one matrix per view, as in fit([X, Y]) or fit({'image': X, 'text': Y})"


def as_corpus(
    views: Views, y: Any = None, groups: Any = None, *, block_rows: int | None = None
) -> Corpus:
    """Describe arrays or tables as a corpus, without copying them.

    Every estimator does this to its input. Call it to choose the size of a block, or to keep labels
    and groups with the views.

    Parameters
    ----------
    views : Corpus, list or dict
        NumPy, SciPy sparse, Dask, Zarr or xarray arrays (rows, columns); pandas, polars or Arrow
        tables; or AnnData. A MuData, an xarray Dataset or a MATLAB cell array gives all the views.
        Views that have row keys are joined on them. An array with three axes is a stack of images
        (rows, height, width). The views of a list are named "view0", "view1" and so on.
    y : array-like (rows,) or Series by id, optional
        Each row's label.
    groups : array-like (rows,) or Series by id, optional
        Each row's group, such as a family or a site. Validation keeps a group's rows together.
    block_rows : int, optional
        The rows in a block. By default a block has about 32 MiB.

    Returns
    -------
    Corpus
        The views, paired row for row. A corpus is returned as it is.

    Raises
    ------
    InputError
        If the views are not numbers or cannot be paired, or if a corpus comes with other arguments.

    Examples
    --------
    >>> corpus = as_corpus({"image": np.eye(6), "text": np.eye(6, 2)}, block_rows=4)
    >>> len(corpus), corpus.n_blocks, corpus.views["text"].width
    (6, 2, 2)
    """
    if not isinstance(views, Corpus):
        return array_corpus(named_views(views), y, groups, block_rows)
    if y is not None or groups is not None or block_rows is not None:
        raise InputError("a corpus has its own labels, groups and blocks; give them to ingest")
    return views


def refuse_stacks(corpus: Corpus) -> None:
    """Refuse stacks of images, for a method that takes tables of (rows, columns)."""
    for view, spec in corpus.views.items():
        if isinstance(spec, ImageSpec):
            raise InputError(
                f"view {view!r} has shape {(corpus.n_rows, *spec.shape)}; expected (rows, "
                "columns). For images, use CCANet or PCANet, or make each pixel a column with "
                ".reshape(len(images), -1)"
            )


def array_corpus(
    views: Mapping[str, Any], y: Any, groups: Any, block_rows: int | None, screened: bool = False
) -> ArrayCorpus:
    sources = {view: view_rows(view, data) for view, data in views.items()}
    view_ids = {view: ids_of(data, f"view {view!r}") for view, data in views.items()}
    refuse_key_columns(
        {view: data for view, data in views.items() if isinstance(data, pd.DataFrame)}
    )
    for view, data in views.items():
        refuse_codes(view, data, sources[view], screened)
    frames = [view for view, data in views.items() if index_of(data) is not None]
    kinds = {views[view].index.inferred_type for view in views if view_ids[view] is not None}
    if {"integer", "string"} <= kinds:
        raise InputError(
            "some views have integer ids and others have text ids, so they have no id in common; "
            "give every index the same type"
        )
    paired = pair(sources, view_ids, frames)
    rows = AlignedRows(
        {view: _in_order(rows) for view, rows in paired.views.items()},
        paired.ids,
        aligned_labels(y, "y", paired.ids, view_ids),
        group_names(aligned_labels(groups, "groups", paired.ids, view_ids)),
        kinds == {"integer"} and all(views[view].index.name is None for view in frames),
    )
    return ArrayCorpus(rows, block_rows, paired.pairing_error)


def _in_order(rows: ViewRows) -> ViewRows:
    """A Dask array is read in the order of its chunks, so Dask has to do its part of a join."""
    if isinstance(rows.positions, range) or not is_dask_collection(rows.data):
        return rows
    import dask.array as da

    data, absent = rows.data[np.maximum(rows.positions, 0)], rows.positions < 0
    if absent.any():
        data = da.where(absent[:, None], np.nan, data.astype(np.result_type(data, np.float32)))
    return ViewRows(replace(rows.spec, dtype=data.dtype.name), data, range(len(absent)))


def named_views(views: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the views as a dict, each as `with_labels` gives it.

    A list takes the given names, or view0, view1, ...
    """
    views = unpacked(views)
    if isinstance(views, Mapping):
        named = dict(views)
        if not all(isinstance(name, str) and name for name in named):
            raise InputError(f"views' names must be text, got {list(named)}")
    elif isinstance(views, str | os.PathLike):
        raise InputError(f"views is a path; pass mvdist.open_corpus({os.fspath(views)!r})")
    elif not isinstance(views, list | tuple) or _is_list_of_rows(views):
        raise InputError(f"views is a single {type(views).__name__}; {_RIGHT_CALL}")
    elif names is not None and len(names) != len(views):
        raise InputError(
            f"a list must have one entry for each of the views {listing(names)}, but it has "
            f"{len(views)}; put None for a view not given, or pass a dict"
        )
    else:
        named = dict(zip(names or [f"view{i}" for i in range(len(views))], views, strict=True))
    given = {name: data for name, data in named.items() if data is not None}
    if not given:
        raise InputError(f"no view was given; {_RIGHT_CALL}")
    return labelled_views(given)


def _is_list_of_rows(views: Sequence[Any]) -> bool:
    if len(views) > 2 and all(isinstance(row, np.ndarray) and row.ndim == 1 for row in views):
        return True
    first = next(iter(views), None)
    cell = first[0] if isinstance(first, list | tuple) and first else first
    return np.isscalar(cell) and not isinstance(cell, str)


def view_rows(view: str, data: Any) -> ViewRows:
    """Check that the data are a matrix of real numbers or a stack of images.

    A vector is one column.
    """
    data, columns = with_labels(data, f"view {view!r}"), None
    if isinstance(data, LabelledArray):
        data, columns = data.values, data.columns
    if isinstance(data, pd.DataFrame | pd.Series):
        data, columns = frame_values(pd.DataFrame(data), f"view {view!r}")
    elif is_zarr_array(data):
        data = ForeignZarr.of(data, f"view {view!r}")
        data = data[:] if data.ndim == 1 else data
    elif is_dask_collection(data):
        if not hasattr(data, "chunks") or np.isnan(data.shape).any():
            raise InputError(
                f"view {view!r} must be a Dask array of known shape; call .compute_chunk_sizes() "
                "on an array, or .to_dask_array(lengths=True) on a frame"
            )
        data = with_visible_sources(data, f"view {view!r}")
    else:
        data = _array_values(view, data)
    if data.ndim == 1:
        data = data.reshape(-1, 1)
        data = as_matrix(data) if sparse.issparse(data) else data
    data, image_shape = as_rows(data)
    if data.ndim != 2 or data.shape[1] == 0:
        hint = "; give each colour plane as a view, as images[..., 0]" * (data.ndim == 4)
        raise InputError(
            f"view {view!r} has shape {data.shape}; expected (rows, columns), or (rows, height, "
            f"width) for images{hint}"
        )
    if data.dtype.kind not in "biuf":
        raise InputError(f"view {view!r} has dtype {data.dtype}; expected real numbers")
    if data.dtype.itemsize > 8:
        raise InputError(f"view {view!r} has dtype {data.dtype}; convert it to float64")
    return ViewRows.whole(data, columns).as_images(image_shape)


def _array_values(view: str, data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        raise InputError(f"view {view!r} is a path; read files with mvdist.open_files")
    try:
        matrix = as_matrix(data)
        return matrix.astype(np.float64) if matrix.dtype == object else matrix
    except (TypeError, ValueError) as error:
        raise InputError(f"view {view!r} is not a matrix of numbers: {error}") from None
