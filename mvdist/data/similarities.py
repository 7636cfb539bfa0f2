"""Views that are precomputed kernels: each row's similarity to every training row."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Matrix, Positions, dense
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block, as_text, concatenate
from mvdist.data.hashing import digest_rows
from mvdist.errors import InputError, warn
from mvdist.linalg.decompositions import eigvalsh
from mvdist.records import storable

# As a share of the largest value: above the rounding of float32.
_ROUNDING = 1e-5
# The eigenvalues are those of so many rows, since the work grows with their cube.
_CHECKED_ROWS = 1000
# The negative eigenvalues' share of all the eigenvalues' sizes. For distances it is a half.
_NEGLIGIBLE_SHARE, _TOO_LARGE_SHARE = 0.01, 0.4


@storable("similarities")
@dataclass(frozen=True, kw_only=True)
class SimilaritySpec(ViewSpec):
    """A checked kernel matrix, with the hash of the training row that each column stands for.

    So a row's own column is known in any sample, fold or shuffle of the rows. A kernel `is_radial`
    if, like an RBF kernel, it is dense, is never negative, and has one value on its diagonal.
    """

    row_digests: tuple[int, ...] = field(repr=False)
    is_radial: bool = False

    def order_of(self, given: ViewSpec, view: str) -> NDArray[np.intp] | None:
        if given.width != self.width:
            raise InputError(
                f"view {view!r} has {given.width:,} columns, but its kernel is precomputed, so a "
                f"row needs its similarity to each of the {self.width:,} training rows, as in "
                "kernel(new, training)"
            )
        return super().order_of(given, view)


def similarity_views(specs: Mapping[str, ViewSpec]) -> list[str]:
    """Return those of the views that are checked kernel matrices."""
    return [view for view, spec in specs.items() if isinstance(spec, SimilaritySpec)]


def with_similarities(corpus: Corpus, views: Collection[str]) -> Corpus:
    """Read these views, check that each is a kernel of the rows, and give it a `SimilaritySpec`.

    A view that has one already, as in a fold of such a corpus, stays as it is.
    """
    unchecked = [view for view in views if view not in similarity_views(corpus.views)]
    if not (unchecked and corpus.n_rows):
        return corpus
    checked = copy(corpus)
    checked.views = corpus.views | {view: _checked_spec(corpus, view) for view in unchecked}
    return checked


def with_linear_kernels(rows: Block, specs: Mapping[str, ViewSpec]) -> Block:
    """Return the rows with each radial kernel made linear, so that its columns can be inspected.

    The logarithm of an RBF kernel is -gamma |x - z|². Less each row's mean, that is linear in x.
    So it shows regressed batches, and a narrow kernel's neighbours do not pass for copies.
    """
    for view, spec in specs.items():
        if isinstance(spec, SimilaritySpec) and spec.is_radial and view in rows.values:
            values = dense(rows.values[view]).astype(np.float64)
            if (is_positive := values > 0).any():
                # The farthest rows may have underflowed to 0.
                logs = np.log(
                    np.fmax(values, values[is_positive].min())[:, is_positive.any(axis=0)]
                )
                linear = logs - logs.mean(axis=1, keepdims=True)
                rows = replace(rows.with_digests(), values={**rows.values, view: linear})
    return rows


def rows_as_given(corpus: Corpus, view: str, ids: NDArray[np.generic]) -> Matrix:
    """Return one view of the rows with these ids."""
    rows = _read(corpus, view)
    return rows.values[view][pd.Index(rows.ids).get_indexer(pd.Index(ids))]


def _read(corpus: Corpus, view: str) -> Block:
    return concatenate(list(corpus.local_blocks([view])))


def _checked_spec(corpus: Corpus, view: str) -> SimilaritySpec:
    spec = corpus.views[view]
    if spec.width > corpus.n_rows or (spec.width < corpus.n_rows and spec.columns is None):
        raise _not_square(view, corpus.n_rows, spec.width)
    rows = _read(corpus, view)
    present = rows.present[view]
    columns, values = _own_columns(rows, view, spec), rows.take(present).values[view]
    is_radial = False
    if present.any():
        _require_symmetric(view, values[:, columns])
        some = slice(None, None, -(-len(columns) // _CHECKED_ROWS))
        _check_eigenvalues(view, dense(values[some][:, columns[some]]).astype(np.float64))
        is_radial = _is_radial(values[:, columns])
    digests = np.zeros(spec.width, np.uint64)
    digests[columns] = digest_rows(values)
    return SimilaritySpec(
        spec.width,
        spec.dtype,
        spec.columns,
        spec.sparse,
        row_digests=tuple(digests.tolist()),
        is_radial=is_radial,
    )


def _is_radial(gram: Matrix) -> bool:
    if sparse.issparse(gram) or gram.min() < 0:
        return False
    diagonal = gram.diagonal().astype(np.float64)
    return bool(np.ptp(diagonal) <= _ROUNDING * diagonal.max())


def _own_columns(rows: Block, view: str, spec: ViewSpec) -> Positions:
    """Return the column of each row that has the view: the one named by its id, or by position."""
    present, names = rows.present[view], pd.Index(spec.columns or ())
    ids = pd.Index(as_text(rows.ids[present]))
    if names.is_unique and ids.isin(names).all():
        return names.get_indexer(ids)
    if spec.width != len(rows):
        raise _not_square(view, len(rows), spec.width)
    return np.flatnonzero(present)


def _not_square(view: str, n_rows: int, width: int) -> InputError:
    return InputError(
        f"view {view!r} has {n_rows:,} rows and {width:,} columns, but a precomputed kernel must "
        "be square, with a column for each training row; to fit some of the rows, take "
        "K[np.ix_(rows, rows)]"
    )


def _require_symmetric(view: str, matrix: Matrix) -> None:
    matrix = matrix.astype(np.float64, copy=False)
    if (gap := abs(matrix - matrix.T).max()) > _ROUNDING * abs(matrix).max():
        raise InputError(
            f"view {view!r} is not symmetric, as a precomputed kernel must be: two mirrored cells "
            f"differ by {gap:.3g}. Put the columns in the order of the rows, or name them by the "
            "rows' ids; if the similarity itself is one-sided, give (K + K.T) / 2"
        )


def _check_eigenvalues(view: str, gram: Array) -> None:
    eigenvalues = eigvalsh(gram)
    share = -eigenvalues[eigenvalues < 0].sum() / (np.abs(eigenvalues).sum() or 1)
    found = f"view {view!r} is indefinite: negative eigenvalues are {share:.0%} of its spectrum"
    if share > _TOO_LARGE_SHARE:
        raise InputError(
            f"{found}, so it is no kernel. A row must be most similar to itself, so keep the "
            "diagonal, and turn distances D into similarities, as in np.exp(-D**2 / np.mean(D**2))"
        )
    if share > _NEGLIGIBLE_SHARE:
        warn(f"{found}, and that part is left out")
