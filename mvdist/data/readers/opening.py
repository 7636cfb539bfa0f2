"""Opening a file for its format's library, and naming the file when that library fails."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import NamedTemporaryFile
from types import ModuleType
from typing import Any

from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from mvdist.errors import InputError, MemoryBudgetError, MvdistError
from mvdist.storage.location import Location
from mvdist.storage.outages import outage_behind

_EXTRAS = {"anndata": "anndata", "h5netcdf": "netcdf", "h5py": "hdf5"}


def import_extra(module: str, file: object) -> ModuleType:
    """Return a module, or raise an InputError that says how to install it for this file."""
    try:
        return import_module(module)
    except ImportError:
        extra = _EXTRAS[module.partition(".")[0]]
        raise InputError(
            f'{file} needs an extra: pip install ".[{extra}]" in mvdist\'s folder'
        ) from None


def open_bytes(file: Location) -> Any:
    """A binary stream, unpacked if the name ends in .gz, .bz2, .xz or .zip."""
    filesystem, path = file.resolve()
    compression = infer_compression(file.name)
    return OpenFile(filesystem, path, "rb", compression=compression)


def local_path(file: Location, stack: ExitStack) -> str:
    """Return the file's path or, if it is remote or compressed, that of a scratch copy.

    h5py holds its lock while it waits for a stream. It hangs for good if fsspec's thread, which
    fetches the bytes, needs that lock to collect some garbage.
    """
    if file.is_local and not infer_compression(file.name):
        return file.url
    copy = stack.enter_context(NamedTemporaryFile(prefix="mvdist-"))  # noqa: SIM115
    with open_bytes(file) as stream:
        shutil.copyfileobj(stream, copy, 2**23)
    copy.flush()
    return copy.name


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
