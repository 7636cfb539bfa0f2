"""A linear model as a mean and a matrix for each view, for use without mvdist."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Projection, Rescale
from mvdist.linalg.decompositions import lstsq
from mvdist.model.parameters import one_of
from mvdist.model.prediction import ViewPredictor
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import write_whole
from mvdist.retrieval.similarity import require_components
from mvdist.storage.location import Location, PathLike


def export_linear(
    model: SharedSpace,
    path: PathLike | None = None,
    *,
    weighted: bool = True,
    target: str | None = None,
    overwrite: bool = False,
) -> dict[str, NDArray[Any]]:
    """Give a linear model as arrays, so that `(rows - mean) @ matrix` embeds a view's rows.

    Parameters
    ----------
    model : shared-space estimator
        Fitted without a kernel, confounds or `preprocess`.
    path : str or Path, optional
        A `.npz` file that gets a copy of the arrays.
    weighted : bool, default True
        True gives the vectors of `embed`, before they are scaled to unit length or reduced to
        their signs. False gives the scores of `transform`.
    target : str, optional
        A view to predict. The arrays are then the other views', and `TARGET_offset` (columns,):
        that plus the sum of their `(rows - mean) @ matrix` is what `predict` gives from them all.
    overwrite : bool, default False
        Whether an existing file may be replaced.

    Returns
    -------
    dict of arrays
        For each view, `VIEW_mean` (columns,), `VIEW_matrix` (columns, width) and any names as
        `VIEW_columns`. If `weighted`, `metric` is "euclidean", "cosine" or "hamming". An
        `EmbeddingAdapter` has means of zero and a `VIEW_offset` (width,), so that its rows are
        mapped by `rows @ matrix + offset`.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from mvdist import CCA
    >>> export_linear(CCA().fit(load_linnerud(return_X_y=True)))["view0_matrix"].shape
    (3, 2)
    """
    require_components(model)
    if steps := model.fitted_.preprocessing:
        raise InputError(
            f"the model preprocesses {listing(steps.views)}, so its scores are not one matrix "
            "product; write them with transform, or transform the rows yourself before the fit"
        )
    if model.fitted_.confounds:
        raise InputError("the model removes confounds, so no view's scores are one matrix product")
    weighted = one_of(True, False)("weighted", weighted)
    arrays = (
        _embedding_arrays(model, weighted) if target is None else _prediction_arrays(model, target)
    )
    if path is not None:
        write_whole(Location.of(path), "scores", {"npz": partial(_write, arrays)}, overwrite)
    return arrays


def _embedding_arrays(model: SharedSpace, weighted: bool) -> dict[str, NDArray[Any]]:
    space, arrays = model.fitted_.search_space, {}
    for view, chain in model.maps_.items():
        mean, matrix, offset = _affine(chain, type(model).__name__)
        if space.rotatable:
            mean = mean - lstsq(matrix.T, offset)
        else:
            # The user's own space has an origin that the matrix may be unable to reach.
            arrays[f"{view}_offset"], mean = offset - mean @ matrix, np.zeros_like(mean)
        arrays[f"{view}_mean"] = mean
        arrays[f"{view}_matrix"] = space.coordinates(view, matrix) if weighted else matrix
        if columns := model.views_[view].columns:
            arrays[f"{view}_columns"] = np.array(columns)
    if weighted:
        arrays["metric"] = np.array(space.metric)
    return arrays


def _prediction_arrays(model: SharedSpace, target: str) -> dict[str, NDArray[Any]]:
    if not model.tags.predicts_views:
        raise InputError(f"{type(model).__name__} predicts no view; leave out the target")
    predictor = ViewPredictor.of(model.fitted_, Scorer(model.maps_, None), target)
    given = predictor.scorer.maps
    slopes = predictor.slopes(np.arange(len(given) * model.n_components_)) @ predictor.patterns
    arrays = _embedding_arrays(model, weighted=False)
    del arrays[f"{target}_mean"], arrays[f"{target}_matrix"]
    for view, of_view in zip(given, np.split(slopes, len(given)), strict=True):
        arrays[f"{view}_matrix"] = arrays[f"{view}_matrix"] @ of_view
    return arrays | {f"{target}_offset": predictor.mean}


def _affine(chain: Chain, method: str) -> tuple[Array, Array, Array]:
    """Return the mean, matrix and offset with which the chain is one affine map."""
    first, *rest = chain.steps
    if not (
        isinstance(first, Projection) and all(isinstance(s, Projection | Rescale) for s in rest)
    ):
        raise InputError(f"this {method} is not linear; write its scores with transform instead")
    matrix = first.weights
    for step in rest:
        matrix = matrix @ step.weights if isinstance(step, Projection) else matrix * step.factors  # type: ignore[attr-defined]
    return first.mean, matrix, chain(first.mean[None, :])[0]


def _write(arrays: dict[str, Any], draft: Location) -> None:
    with draft.writing() as file:
        np.savez(file, allow_pickle=False, **arrays)
