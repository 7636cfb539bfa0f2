"""Matrix Market files, and 10x Genomics' matrices with their barcodes and features."""

import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd
from scipy import sparse

from mvdist.data.readers.formats.arrays import Notes, array_table, as_series
from mvdist.data.readers.formats.matrix_market import read_matrix
from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Axis, Table
from mvdist.errors import InputError
from mvdist.storage.location import Location

# Archives put a sample's name before each of the three. Other programs write counts.mtx.
_MATRIX = re.compile(r"(?:(.*)matrix|(.*/|)[^/]*)\.mtx(?:\.gz)?")
_BARCODES = ("barcodes.tsv",)
_FEATURES = ("features.tsv", "genes.tsv", "peaks.bed")
_HDF5_PARTS = ("barcodes", "data", "indices", "indptr", "shape")


def companions(matrix: str, kinds: Collection[str] = _BARCODES + _FEATURES) -> list[str]:
    """Return the names or paths that the barcodes and features of a matrix file may have."""
    if not (match := _MATRIX.fullmatch(matrix)):
        return []
    return [
        f"{match[1] or match[2] or ''}{kind}{suffix}" for kind in kinds for suffix in (".gz", "")
    ]


def read_matrix_market(file: Location, request: Request, stack: ExitStack) -> Table:
    matrix = read_matrix(str(file), stack.enter_context(open_bytes(file)))
    barcodes, features = (_read_beside(file, kinds) for kinds in (_BARCODES, _FEATURES))
    if barcodes is None and features is None:
        return array_table(str(file), matrix, request, Notes())
    if barcodes is None:
        raise InputError(f"{file} has a file of features beside it, but none of barcodes")
    return _table(str(file), matrix, barcodes[0], features, request)


def _read_beside(file: Location, kinds: Collection[str]) -> pd.DataFrame | None:
    for name in companions(file.name, kinds):
        if (path := file.parent / name).exists():
            with open_bytes(path) as stream:
                lines = pd.read_csv(stream, sep="\t", header=None, dtype=str, na_filter=False)
            return (
                (lines[0] + ":" + lines[1] + "-" + lines[2]).to_frame() if ".bed" in name else lines
            )
    return None


def cell_ranger_group(root: Any) -> Any:
    """Return the one group of an HDF5 file that is a feature-barcode matrix, or None.

    It is named "matrix" or, before Cell Ranger 3, after the genome.
    """
    groups = [name for name in root if all(f"{name}/{key}" in root for key in _HDF5_PARTS)]
    return root[groups[0]] if len(groups) == 1 else None


def cell_ranger_table(file: str, group: Any, request: Request) -> Table:
    """Return the matrix of such a group."""
    parts = tuple(group[key][:] for key in ("data", "indices", "indptr"))
    matrix = sparse.csc_array(parts, shape=tuple(group["shape"][:]))
    keys = ("features/id", "features/name", "features/feature_type", "genes", "gene_names")
    columns = [as_series(group[key][:]) for key in keys if key in group]
    features = pd.DataFrame(dict(enumerate(columns))) if columns else None
    return _table(file, matrix, as_series(group["barcodes"][:]), features, request)


def _table(
    file: str, matrix: Any, barcodes: pd.Series, features: pd.DataFrame | None, request: Request
) -> Table:
    """Return a matrix as a table, with its barcodes as ids.

    `features` has the columns 0, 1 and 2 for the features' ids, symbols and types, or fewer.
    """
    n_rows, n_columns = matrix.shape
    items: Axis = "columns" if len(barcodes) == n_columns else "rows"
    n_items, n_features = (n_columns, n_rows) if items == "columns" else (n_rows, n_columns)
    if len(barcodes) != n_items or (features is not None and len(features) != n_features):
        found = "" if features is None else f" and {len(features):,} features"
        raise InputError(f"{file} has shape {matrix.shape}, but {len(barcodes):,} barcodes{found}")
    notes = Notes(items=items).with_own_ids(barcodes, "barcodes", request)
    if features is None:
        return array_table(file, matrix, request, notes)
    symbols = features.get(1, features[0])
    names = symbols.where(~symbols.duplicated(keep=False), symbols + " (" + features[0] + ")")
    types = features.get(2, pd.Series(dtype=str)).str.casefold()
    if (
        request.selectors
        and (wanted := (types == request.selectors[0].casefold()).to_numpy()).any()
    ):
        getattr(matrix, "check_format", lambda: None)()
        matrix = sparse.csr_array(matrix)
        matrix = matrix[wanted] if items == "columns" else matrix[:, wanted]
        names, request = names[wanted], request.after_first_selector()
    return array_table(file, matrix, request, replace(notes, columns=list(names)))
