"""Stable names for the dataclasses and named tuples that are written to files or cached.

Files hold these names and never a module's path, so a class can be renamed or moved freely.
`mvdist.storage.serialiser` does the writing and reading.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

from mvdist.errors import InputError

Record = TypeVar("Record", bound=type)

# The serialiser's own tags, and those of scikit-learn's estimators in a model file.
_RESERVED = {"array", "csr", "dict", "dtype", "objects", "scalar", "tuple", "estimator", "sklearn"}
_ATTRIBUTE = "__mvdist_layout__"
_CLASSES: dict[str, type] = {}


class UnknownRecordError(InputError):
    """A file holds a stable name that no imported class has declared."""


@dataclass(frozen=True)
class Layout:
    """How a class is stored. `fields` maps each field's name in the code to its name in files."""

    name: str
    version: int
    fields: dict[str, str]


def storable(
    name: str, *, version: int = 1, stored_as: Mapping[str, str] | None = None
) -> Callable[[Record], Record]:
    """Let a dataclass or named tuple be saved in a model, remembered, or cached by `retrain`.

    Its fields may hold None, numbers, text, NumPy arrays, CSR arrays, other storable records, and
    lists, tuples and dicts of those. Loading calls the class with its fields as keywords, so a
    field that is added later needs a default.

    Parameters
    ----------
    name : str
        What files call the class. It must be unique, and must not change once files hold it.
        In another package, start it with that package's name, as in ``"mylab.rotation"``.
    version : int, default=1
        Raise it when a reduction or feature map gives other results for the same fields, so that
        cached summaries are made again. It is not written to files.
    stored_as : dict of str to str, optional
        For each field that has been renamed in the code, the name that files have for it.

    Returns
    -------
    callable
        A class decorator, to be placed above ``@dataclass``. Subclasses need a name of their own.

    Raises
    ------
    InputError
        If the name is taken, or the class is neither a dataclass nor a named tuple.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @storable("mylab.shift")
    ... @dataclass(frozen=True)
    ... class Shift:
    ...     amount: float
    """
    if not isinstance(name, str):
        raise InputError('storable needs a name for files to use, as in @storable("mylab.shift")')

    def declare(record_class: Record) -> Record:
        names = _field_names(record_class)
        if unknown := (stored_as or {}).keys() - set(names):
            raise InputError(f"{record_class.__name__} has no field {min(unknown)!r}")
        # A class may be defined again, as when a notebook's cell is run twice.
        owner = "mvdist" if name in _RESERVED else class_path(_CLASSES.get(name, record_class))
        if owner != class_path(record_class):
            raise InputError(
                f"{class_path(record_class)} cannot be stored as {name!r}, because {owner} has "
                "that name; choose another"
            )
        in_files = {field: (stored_as or {}).get(field, field) for field in names}
        # On the class, so that it reaches the Dask workers of a class that is sent by value.
        setattr(record_class, _ATTRIBUTE, Layout(name, version, in_files))
        _CLASSES[name] = record_class
        return record_class

    return declare


def layout_of(record_class: type) -> Layout | None:
    """Return what `storable` declared for exactly this class, or None."""
    return vars(record_class).get(_ATTRIBUTE)


def storable_classes() -> Mapping[str, Any]:
    """Return, by stable name, the storable classes of the modules imported so far."""
    return _CLASSES


def class_path(any_class: type) -> str:
    """Return the module and name of a class, for a message."""
    return f"{any_class.__module__}.{any_class.__qualname__}"


def _field_names(record_class: type) -> list[str]:
    if is_dataclass(record_class):
        return [field.name for field in fields(record_class) if field.init]
    if issubclass(record_class, tuple) and hasattr(record_class, "_fields"):
        return list(record_class._fields)
    raise InputError(
        f"{record_class.__name__} is neither a dataclass nor a named tuple; put @storable above "
        "@dataclass"
    )
