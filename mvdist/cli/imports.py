"""Shorten the imports that a short command mostly waits for."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def slow_imports() -> Iterator[None]:
    """Keep the garbage collector off what this block makes, now and when the process ends.

    Modules live as long as the process, and searching them for garbage takes a quarter of the
    time of a command that has little to do.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
