"""Fitted scikit-learn estimators as plain values and arrays.

Only listed classes are built, and they are given nothing but data and one another. The attributes
are scikit-learn's own affair and may change, so a model also keeps its answers for a few made-up
rows, and another release must give the same.
"""

import warnings
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from mvdist.errors import DamagedDataError, InputError
from mvdist.models.compiled_states import pack_compiled, unpack_compiled
from mvdist.models.estimator_list import CLASSIFIERS, LISTED, listed_class

# Only a fit that is under way needs these.
_TRANSIENT = {
    "_feature_subsample_rng",
    "_in_fit",
    "_loss_function_",
    "_optimizer",
    "_random_state",
    "_rng",
    "_scorer",
    "_sklearn_output_config",
}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
_PROBES = 16
_FAULTS = (ArithmeticError, AttributeError, ImportError, LookupError, TypeError, ValueError)


def stored(estimator: Any) -> dict[str, Any]:
    """Refuses an estimator that would not come back with the same answers."""
    tree = _packed(estimator)
    try:
        answers = _answers(estimator)
        same = _agree(_answers(_unpacked(tree)), answers)
    except _FAULTS as error:
        raise _refusal(f"this {type(estimator).__name__} ({error})") from error
    if not same:
        raise _refusal(f"this {type(estimator).__name__} of scikit-learn {sklearn.__version__}")
    return {"version": sklearn.__version__, "tree": tree, "answers": answers}


def restored(content: dict[str, Any]) -> Any:
    version = content["version"]
    try:
        estimator = _unpacked(content["tree"])
        if version == sklearn.__version__ or _agree(_answers(estimator), content["answers"]):
            return estimator
        fault = "it gives other answers"
    except InputError:
        raise
    except _FAULTS as error:
        fault = str(error)
    if version == sklearn.__version__:
        raise DamagedDataError(f"a saved classifier is damaged ({fault}); restore it from a copy")
    raise InputError(
        f"a classifier saved with scikit-learn {version} cannot be rebuilt with "
        f"{sklearn.__version__} ({fault}); install that release, or fit the model again"
    )


def _packed(value: Any) -> Any:
    """Plain values and arrays stay as they are. All else becomes a list that starts with a tag."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if type(value) is np.ndarray:
        return (
            ["objects", value.shape, *map(_packed, value.flat)] if value.dtype == object else value
        )
    if type(value) in (list, tuple):
        return [type(value).__name__, *map(_packed, value)]
    if type(value) is dict:
        return ["dict", *map(_packed, value.items())]
    if sparse.issparse(value) and value.format == "csr":
        is_matrix = isinstance(value, sparse.spmatrix)
        return ["csr", is_matrix, value.shape, value.data, value.indices, value.indptr]
    name = type(value).__name__
    if name not in LISTED or type(value) is not listed_class(name):
        raise _refusal(
            f"the function {value.__name__}" if hasattr(value, "__name__") else f"a {name}"
        )
    state = {key: own for key, own in vars(value).items() if key not in _TRANSIENT}
    return ["estimator", name, _packed(pack_compiled(name, state))]


def _unpacked(tree: Any) -> Any:
    if tree is None or isinstance(tree, str | int | float | np.generic | np.ndarray):
        return tree
    tag, *parts = tree
    if tag == "objects":
        return np.fromiter(map(_unpacked, parts[1:]), object).reshape(parts[0])
    if tag == "dict":
        return dict(map(_unpacked, parts))
    if tag == "csr":
        matrix = (sparse.csr_matrix if parts[0] else sparse.csr_array)(tuple(parts[2:]), parts[1])
        matrix.check_format(full_check=True)
        return matrix
    if tag == "estimator":
        return _estimator(parts[0], _unpacked(parts[1]))
    return _SEQUENCES[tag](map(_unpacked, parts))


def _estimator(name: str, state: dict[str, Any]) -> Any:
    if name not in LISTED:
        raise InputError(
            f"the model holds a {name!r}, which is not among the estimators that this mvdist "
            "rebuilds; if a newer mvdist saved it, upgrade"
        )
    kind = listed_class(name)
    params = {key: state[key] for key in kind._get_param_names() if key in state}
    if hidden := [key for key in state if key in _TRANSIENT or _hides(kind, key)]:
        raise ValueError(f"{name} cannot have the attribute {hidden[0]!r}")
    if state.get("memory") is not None:
        raise ValueError("a pipeline's memory is a cache of pickles")
    # The constructor supplies any parameter that is new since the model was saved.
    estimator = kind(**params)
    vars(estimator).update(state)
    unpack_compiled(name, estimator)
    return estimator


def _hides(kind: type, key: str) -> bool:
    """Whether an attribute of this name would stand in for a part of the class itself."""
    return key.startswith("__") or key == "_impl" or callable(getattr(kind, key, None))


def _answers(estimator: Any) -> Any:
    """What a fitted classifier says of fixed rows of many sizes; None if it is not one."""
    if not (hasattr(estimator, "classes_") and hasattr(estimator, "n_features_in_")):
        return None
    cells = np.arange(_PROBES * estimator.n_features_in_).reshape(_PROBES, -1)
    rows = (cells * 0.6180339887 % 1) ** 3 * np.geomspace(0.01, 100, _PROBES)[:, None]
    with warnings.catch_warnings(action="ignore"):
        for method in ("decision_function", "predict_proba"):
            if hasattr(estimator, method):
                return np.asarray(getattr(estimator, method)(rows), np.float64)
        return (estimator.predict(rows)[:, None] == estimator.classes_).astype(np.float64)


def _agree(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and np.allclose(first, second, 1e-6, 1e-8, equal_nan=True)


def _refusal(what: str) -> InputError:
    return InputError(
        f"{what} cannot be saved without pickle, so nothing was written; the model still works in "
        "memory. To save it, build its estimator from plain parameters and these classes of "
        f"scikit-learn: {', '.join(CLASSIFIERS)}"
    )
