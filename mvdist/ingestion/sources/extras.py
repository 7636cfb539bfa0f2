"""The libraries that only some formats need."""

from importlib import import_module
from types import ModuleType

from mvdist.errors import InputError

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
