"""What went wrong while a file was read: the file itself, or the way to it."""

from collections.abc import Iterator
from contextlib import contextmanager

from mvdist.errors import InputError, MemoryBudgetError, MvdistError
from mvdist.storage.location import Location
from mvdist.storage.outages import outage_behind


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
    # A reader may raise an error of its own without naming the cause.
    failure: BaseException | None = error
    while failure is not None:
        if outage := outage_behind(failure):
            raise file.unreachable(outage) from error
        failure = failure.__context__
