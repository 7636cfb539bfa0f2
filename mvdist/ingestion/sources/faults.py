"""What went wrong while a file was read: the file itself, or the way to it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from mvdist.errors import InputError, MemoryBudgetError, MvdistError
from mvdist.storage.location import Location

_CLIENT_LIBRARIES = ("aiobotocore", "aiohttp", "botocore", "httpx", "requests", "urllib3")
# The others, such as a missing file or a seek to a damaged offset, will recur.
_PASSING_ERRNOS = {
    getattr(errno, name)
    for name in [
        "EAGAIN",
        "EBUSY",
        "ECOMM",
        "EDQUOT",
        "EHOSTDOWN",
        "EHOSTUNREACH",
        "EIO",
        "EMFILE",
        "ENETDOWN",
        "ENETRESET",
        "ENETUNREACH",
        "ENOMEM",
        "ENOSPC",
        "EREMOTEIO",
        "ESTALE",
    ]
    if hasattr(errno, name)
}


@contextmanager
def naming_faults(file: Location) -> Iterator[None]:
    """Raise a library's failure again, with the file's name.

    Raises
    ------
    OSError : if the network or the disk failed, so that another try may succeed
    InputError : if the file is at fault
    """
    try:
        yield
    except MvdistError:
        raise
    except MemoryError as error:
        raise MemoryBudgetError(
            f"cannot read {file}: it is damaged, or too large for the memory ({error})"
        ) from error
    except Exception as error:
        # Each library has exceptions of its own for a damaged file, and few of them name it.
        raise_if_passing(file, error)
        reason = file.hide_secrets(error) or type(error).__name__
        raise InputError(f"cannot read {file}: {reason}") from error


def raise_if_passing(file: Location, error: BaseException) -> None:
    """Raise an OSError if this failure, or one that led to it, is of the network or the disk."""
    cause: BaseException | None = error
    while cause is not None:
        if _is_passing(cause):
            reason = file.hide_secrets(cause) or type(cause).__name__
            raise OSError(f"cannot reach {file}: {reason}") from error
        cause = cause.__cause__ or cause.__context__


def _is_passing(error: BaseException) -> bool:
    if type(error).__module__.partition(".")[0] in _CLIENT_LIBRARIES:
        response = getattr(error, "response", None)
        answer = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        status = getattr(error, "status", None) or answer.get("HTTPStatusCode")
        return status is None or status in (408, 429) or status >= 500
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _PASSING_ERRNOS
