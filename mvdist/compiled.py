"""Loops that NumPy cannot express, compiled by Numba when they are first called."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

_first_call = threading.Lock()


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """The loop releases the GIL, may reorder its sums, and does not check its indices."""

    @cache
    def machine_code() -> Any:
        import numba

        options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}}
        try:
            return numba.njit(cache=True, **options)(loop)
        except RuntimeError:
            # No folder can be written to, so each process compiles for itself.
            return numba.njit(**options)(loop)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        with _first_call:
            function = machine_code()
        return function(*arguments)

    return call
