"""Checks of the parameters that estimators share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from mvdist.errors import InputError, listing

Value = TypeVar("Value")
PerView: TypeAlias = Value | Sequence[Value] | Mapping[str, Value]


def per_view(
    name: str, value: Any, views: Collection[str], check: Callable[[str, Any], Value]
) -> dict[str, Value]:
    """Return one value, a list in order or a dict by name as a checked value for each view."""
    if isinstance(value, pd.Series) and value.index.inferred_type == "string":
        value = value.to_dict()
    if isinstance(value, Mapping):
        if set(value) != set(views):
            raise InputError(f"{name} names {listing(value)}, but the views are {listing(views)}")
        values = [value[view] for view in views]
    elif isinstance(value, list | tuple) or np.ndim(value) == 1:
        if len(value) != len(views):
            raise InputError(f"{name} has {len(value)} values, but the views are {listing(views)}")
        values = list(value)
    else:
        values = [value] * len(views)
    return {view: check(name, value) for view, value in zip(views, values, strict=True)}


def positive_integer(name: str, value: Any) -> int:
    """Return the parameter as an int, or raise if it is not a whole number above 0."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive whole number, got {value!r}")
    return int(value)


def number(
    expected: str, accepts: Callable[[float], bool], *, auto: bool = False
) -> Callable[[str, Any], Any]:
    """Return a check for a finite number that `accepts`, which its error calls `expected`.

    If `auto`, the check also takes "auto", and returns None for it.
    """

    def check(name: str, value: Any) -> float | None:
        if auto and isinstance(value, str) and value == "auto":
            return None
        real = isinstance(value, Real) and not isinstance(value, bool)
        if not (real and isfinite(value) and accepts(value)):
            alternative = " or 'auto'" if auto else ""
            raise InputError(f"{name} must be {expected}{alternative}, got {value!r}")
        return float(value)

    return check


def one_of(*choices: str | bool) -> Callable[[str, Any], Any]:
    """Return a check for one of these words or truth values. It returns None for "auto"."""

    def check(name: str, value: Any) -> str | bool | None:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | bool) or value not in choices:
            allowed = ", ".join(map(repr, choices))
            raise InputError(f"{name} must be one of {allowed}, got {value!r}")
        return None if value == "auto" else value

    return check


positive = number("positive", lambda value: value > 0)
positive_or_auto = number("positive", lambda value: value > 0, auto=True)
non_negative = number("0 or more", lambda value: value >= 0)
true_or_false = one_of(True, False)


class Iterative(Protocol):
    """An estimator that iterates until it converges."""

    tol: float
    max_iter: int


def stopping_rule(model: Iterative) -> tuple[float, int]:
    """Return an iterative method's `tol` and `max_iter`, checked."""
    return non_negative("tol", model.tol), positive_integer("max_iter", model.max_iter)


def count_or_auto(name: str, value: Any) -> int | None:
    """Return the parameter as a positive int, or None for "auto"."""
    return None if isinstance(value, str) and value == "auto" else positive_integer(name, value)


def seed_of(random_state: Any) -> int:
    """Return a seed for any `random_state` that scikit-learn takes."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    raise InputError(f"random_state must be a whole number, got {random_state!r}")
