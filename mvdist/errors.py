"""What mvdist raises and warns of."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe


class MvdistError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class InputError(MvdistError, ValueError):
    """Data, a parameter or a path cannot be used as given."""


class DamagedDataError(InputError):
    """Part of a stored corpus or model is missing, short or altered."""


class MemoryBudgetError(InputError):
    """The job would not fit the memory that is there."""


class ConcurrentWriteError(MvdistError):
    """Another writer committed first. Nothing was changed, so the call can be repeated."""


class ClusterError(MvdistError):
    """The Dask cluster cannot do the work."""


class MvdistWarning(UserWarning):
    """The result is right, but not quite what was asked for."""


def warn(message: str) -> None:
    """Warn from the caller's own line, however deep in the package the cause was found."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("mvdist."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MvdistWarning, stacklevel=level)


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
