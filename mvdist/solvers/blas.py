"""A temporary cap on the threads of the linear algebra libraries."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_blas = cache(ThreadpoolController)
_blas_owner = threading.Lock()


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """The limit is process-wide, so of overlapping callers only the first sets and restores it."""
    if not _blas_owner.acquire(blocking=False):
        yield
        return
    try:
        libraries = _blas().select(user_api="blas")
        allowed = min((library["num_threads"] for library in libraries.info()), default=limit)
        with libraries.limit(limits=min(limit, allowed)):
            yield
    finally:
        _blas_owner.release()
