"""Checks of the parameters that estimators share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from mvdist.errors import InputError, listing

Value = TypeVar("Value")
PerView: TypeAlias = Value | Sequence[Value] | Mapping[str, Value]


def per_view(
    name: str, value: Any, views: Collection[str], check: Callable[[str, Any], Value]
) -> dict[str, Value]:
    """One value, a list in order or a dict by name, as a checked value for each view."""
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
    return {view: check(name, own) for view, own in zip(views, values, strict=True)}


def positive_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive whole number, got {value!r}")
    return int(value)


def number(
    expected: str, accepts: Callable[[float], bool], *, auto: bool = False
) -> Callable[[str, Any], Any]:
    """A check for a finite number. If "auto" is allowed, it gives None."""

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
    """A check for one of some words or truth values. "auto" gives None."""

    def check(name: str, value: Any) -> str | bool | None:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str | bool) or value not in choices:
            allowed = ", ".join(map(repr, choices))
            raise InputError(f"{name} must be one of {allowed}, got {value!r}")
        return None if value == "auto" else value

    return check


def stopping_rule(model: Any) -> tuple[float, int]:
    """An iterative method's `tol` and `max_iter`."""
    tolerance = number("0 or more", lambda value: value >= 0)("tol", model.tol)
    return tolerance, positive_integer("max_iter", model.max_iter)


def count_or_auto(name: str, value: Any) -> int | None:
    return None if isinstance(value, str) and value == "auto" else positive_integer(name, value)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    raise InputError(f"random_state must be a whole number, got {random_state!r}")
