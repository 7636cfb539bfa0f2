"""The errors and the warning of mvdist, and helpers that word their messages."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from inspect import currentframe
from threading import RLock

_FILTERS = RLock()
# A context manager of the package is entered through contextlib.
_INNER_MODULES = ("mvdist.", "contextlib")
# Set in the threads of a `thread_pool`, whose stacks do not reach the caller.
_WARNINGS_FOR_CALLER: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class MvdistError(Exception):
    """Base of mvdist's errors. The message names the cause and, where there is one, the remedy."""


class InputError(MvdistError, ValueError):
    """Data, a parameter or a path cannot be used as given. It is also a `ValueError`."""


class DamagedDataError(InputError):
    """A file of a stored corpus or model is missing, cut short or altered. An `InputError`."""


class MemoryBudgetError(InputError):
    """A pass or a solver would need more memory than there is. An `InputError`."""


class ConcurrentWriteError(MvdistError):
    """Another writer committed first. Nothing was changed, so the call can be repeated."""


class ClusterError(MvdistError):
    """The Dask cluster cannot do the work: its scheduler or workers are lost, or unsuitable."""


class MvdistWarning(UserWarning):
    """The result is right, but not quite what was asked for. It is also a `UserWarning`."""


def warn(message: str) -> None:
    """Warn from the caller's own line, however deep in the package the cause was found."""
    if (for_caller := _WARNINGS_FOR_CALLER.get()) is not None:
        for_caller.append(message)
        return
    frame, level = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_INNER_MODULES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MvdistWarning, stacklevel=level)


@contextmanager
def thread_pool(n_threads: int) -> Iterator[ThreadPoolExecutor]:
    """Give a pool whose threads' warnings are issued as it closes, from the caller's own line."""
    messages: list[str] = []
    try:
        with ThreadPoolExecutor(
            n_threads, initializer=_WARNINGS_FOR_CALLER.set, initargs=(messages,)
        ) as pool:
            yield pool
    finally:
        for message in messages:
            warn(message)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the warnings of fits and drawings that the user did not ask for."""
    # The filters belong to all threads.
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", MvdistWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = [repr(str(item)) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Name the likeliest intended word, or else the choices."""
    by_lower_case = {word.lower(): word for word in known}
    close = get_close_matches(wrong.lower(), by_lower_case, n=1)
    if close:
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"choose from {listing(by_lower_case.values(), 20)}"
