"""A temporary cap on the threads of the linear algebra libraries."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.
from threadpoolctl import ThreadpoolController

# On smaller matrices, threads that spin between short calls cost more than they gain, and far more
# on a busy machine.
_WORTH_THREADS = 400

# Found at import: the search takes longer than a small fit, and grows with each loaded library.
_libraries = ThreadpoolController().select(user_api="blas")
_blas_owner = threading.Lock()


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Cap the threads within a `with` block.

    The cap is process-wide, so of overlapping callers only the first sets and restores it.
    """
    if not _blas_owner.acquire(blocking=False):
        yield
        return
    try:
        allowed = min((library["num_threads"] for library in _libraries.info()), default=limit)
        with _libraries.limit(limits=min(limit, allowed)):
            yield
    finally:
        _blas_owner.release()


def threads_for(size: int, worthwhile: int = _WORTH_THREADS) -> AbstractContextManager[None]:
    """Return a context that allows one thread if the matrices' `size` is below `worthwhile`."""
    return blas_threads(1) if size < worthwhile else nullcontext()
