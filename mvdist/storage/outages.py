"""Which failures are of the network or the disk, so that another try may succeed."""

import errno
import ftplib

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


def outage_behind(error: BaseException | None) -> BaseException | None:
    """Return this failure, or the one that caused it, if that is an outage; otherwise None."""
    while error is not None and not _is_outage(error):
        error = error.__cause__
    return error


def _is_outage(error: BaseException) -> bool:
    if type(error).__module__.partition(".")[0] in _CLIENT_LIBRARIES:
        response = getattr(error, "response", None)
        answer = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        status = getattr(error, "status", None) or answer.get("HTTPStatusCode")
        return status is None or status in (408, 429) or status >= 500
    if isinstance(error, ConnectionError | TimeoutError | ftplib.error_temp):
        return True
    return isinstance(error, OSError) and error.errno in _PASSING_ERRNOS
