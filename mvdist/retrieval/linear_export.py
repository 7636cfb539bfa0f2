"""A linear model as a mean and a matrix for each view, for use without mvdist."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.errors import InputError
from mvdist.features.maps import Chain, Projection, Rescale
from mvdist.linalg.decompositions import lstsq
from mvdist.model.parameters import one_of
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import write_whole
from mvdist.retrieval.similarity import Similarity
from mvdist.storage.location import Location, PathLike


def export_linear(
    model: SharedSpace,
    path: PathLike | None = None,
    *,
    weighted: bool = True,
    overwrite: bool = False,
) -> dict[str, NDArray[Any]]:
    """Give a linear model as arrays, so that `(rows - mean) @ matrix` embeds a view's rows.

    Parameters
    ----------
    model : shared-space estimator
        Fitted without a kernel and without confounds.
    path : str or Path, optional
        A `.npz` file that gets a copy of the arrays.
    weighted : bool, default True
        True gives the vectors that `match` compares, and False the scores of `transform`.
    overwrite : bool, default False
        Whether an existing file may be replaced.

    Returns
    -------
    dict of arrays
        For each view, `VIEW_mean` (columns,), `VIEW_matrix` (columns, components) and any names
        as `VIEW_columns`. If `weighted`, `metric` is "euclidean" or "cosine".

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from mvdist import CCA
    >>> export_linear(CCA().fit(load_linnerud(return_X_y=True)))["view0_matrix"].shape
    (3, 2)
    """
    similarity = Similarity.of(model, "auto")
    if model.fitted_.confounds:
        raise InputError("the model removes confounds, so no view's scores are one matrix product")
    weighted, arrays = one_of(True, False)("weighted", weighted), {}
    for view, chain in model.maps_.items():
        mean, matrix = _affine(chain, type(model).__name__)
        arrays[f"{view}_mean"] = mean
        arrays[f"{view}_matrix"] = matrix * (similarity.factors[view] if weighted else 1)
        if columns := model.views_[view].columns:
            arrays[f"{view}_columns"] = np.array(columns)
    if weighted:
        arrays["metric"] = np.array("euclidean" if similarity.kind == "distance" else "cosine")
    if path is not None:
        write_whole(Location.of(path), "scores", {"npz": partial(_write, arrays)}, overwrite)
    return arrays


def _affine(chain: Chain, method: str) -> tuple[Array, Array]:
    first, *rest = chain.steps
    if not (
        isinstance(first, Projection) and all(isinstance(s, Projection | Rescale) for s in rest)
    ):
        raise InputError(f"this {method} is not linear; write its scores with transform instead")
    matrix = first.weights
    for step in rest:
        matrix = matrix @ step.weights if isinstance(step, Projection) else matrix * step.factors  # type: ignore[attr-defined]
    # What later steps subtract is moved into the mean.
    offset = chain(first.mean[None, :])[0]
    return first.mean - lstsq(matrix.T, offset), matrix


def _write(arrays: dict[str, Any], draft: Location) -> None:
    with draft.writing() as file:
        np.savez(file, allow_pickle=False, **arrays)
