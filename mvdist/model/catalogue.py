"""Find a method's class by its name, for saved models, job files and the command line.

A name is looked up among mvdist's methods, the classes given to `register`, and the entry points of
installed packages. It is never taken for a module to import.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from inspect import isabstract, signature
from typing import TYPE_CHECKING, Any, TypeVar

from mvdist.errors import InputError, suggestion, warn
from mvdist.records import UnknownRecordError, class_path

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from mvdist.model.estimator import Estimator

Method = TypeVar("Method", bound="type[Estimator]")
Value = TypeVar("Value")

ENTRY_POINT_GROUP = "mvdist.methods"
# The module of each of mvdist's methods, by name. `mvdist.methods` fills it.
BUILT_IN: dict[str, str] = {}
_REGISTERED: dict[str, "type[Estimator]"] = {}


def register(method: Method) -> Method:
    """Make another package's method known by its class's name, so that it saves and loads.

    It can then also be retrained, and named in `make_estimator`. The call lasts for this process.
    For the command line, job files and processes that never import your package, declare an entry
    point as well, or instead::

        [project.entry-points."mvdist.methods"]
        MyMethod = "mylab.methods:MyMethod"

    Parameters
    ----------
    method : type
        A subclass of one of mvdist's estimators or of their base classes. Any dataclass in its
        fitted model must be declared with `storable`.

    Returns
    -------
    type
        The same class, so that `register` can be used as a decorator.

    Raises
    ------
    InputError
        If the class is no mvdist estimator, or another method has its name.

    Examples
    --------
    >>> import mvdist
    >>> @mvdist.register
    ... class LabCCA(mvdist.RidgeCCA):
    ...     pass
    >>> mvdist.make_estimator("LabCCA", {"n_components": 3}).n_components
    3
    """
    _require_estimator(method, "register was given")
    name = method.__name__
    # A class may be defined again, as when a notebook's cell is run twice.
    holder = _built_in(name) if name in BUILT_IN else _REGISTERED.get(name, method)
    if class_path(holder) != class_path(method):
        raise _name_taken(method, holder)
    _REGISTERED[name] = method
    return method


def make_estimator(method: str, params: Mapping[str, Any] | None = None) -> "Estimator":
    """Make an unfitted estimator from its name and parameters, as a job file gives them.

    Parameters
    ----------
    method : str
        The name of one of mvdist's methods, or of one that was added by `register` or by an
        installed package.
    params : dict, optional
        The constructor's arguments, by name. Their values are checked by `fit`.

    Returns
    -------
    estimator
        A new estimator of that class.

    Raises
    ------
    InputError
        If there is no such method or parameter. The message suggests the nearest name.

    Examples
    --------
    >>> make_estimator("RidgeCCA", {"n_components": 3})
    RidgeCCA(n_components=3)
    """
    estimator_class = method_class(method)
    known = signature(estimator_class).parameters
    for name in params or {}:
        if name not in known:
            raise InputError(f"{method} has no parameter {name!r}; {suggestion(name, known)}")
    return estimator_class(**params or {})


def method_class(name: str) -> "type[Estimator]":
    """Return the class of the method with this name, or raise InputError."""
    if name in BUILT_IN:
        for entry_point in _entry_points().select(name=name):
            warn(f"{name} means mvdist's method; {entry_point.value} needs another name to be used")
        return _built_in(name)
    found = [*_installed(name), *filter(None, [_REGISTERED.get(name)])]
    if not found:
        raise InputError(f"there is no method {name!r}; {suggestion(name, method_names())}")
    for other in found:
        if class_path(other) != class_path(found[-1]):
            raise _name_taken(found[-1], other)
    return found[-1]


def method_names() -> list[str]:
    """Return the names of all methods, mvdist's first, without importing any."""
    return list(dict.fromkeys([*BUILT_IN, *sorted({*_entry_points().names, *_REGISTERED})]))


def saved_name(method: "type[Estimator]") -> str:
    """Return the name that files have for this class. Raise if it would not lead back to it."""
    name = method.__name__
    if name not in method_names():
        raise InputError(
            f"a {name} cannot be saved, as it could not be loaded again; decorate its class with "
            f"@mvdist.register, or declare it as an entry point in the group {ENTRY_POINT_GROUP!r}"
        )
    if class_path(holder := method_class(name)) != class_path(method):
        raise _name_taken(method, holder)
    return name


def package_of(method: "type[Estimator]") -> str | None:
    """Return the top-level package that defines a method, or None if it is one of mvdist's."""
    return None if method.__name__ in BUILT_IN else method.__module__.partition(".")[0]


def saved_class(name: str, package: str | None) -> "type[Estimator]":
    """Return the class of a saved model, whose files give its name and `package_of` it."""
    if package and name in BUILT_IN:
        raise InputError(
            f"it is a {name} of {package!r}, and this mvdist has another method of that name; "
            "load it with the mvdist that saved it"
        )
    if package and name not in method_names():
        raise InputError(
            f"its method {name} is defined in {package!r}; install that package, or else import "
            "the class and call mvdist.register on it before loading"
        )
    if not (package or name in BUILT_IN):
        raise InputError(
            f"this mvdist has no method {name!r}; upgrade mvdist if a later release saved it"
        )
    return method_class(name)


def decoding_with_methods(decode: Callable[[], Value]) -> Value:
    """Call `decode`. If it meets an unknown record, import every method and call it again."""
    with suppress(UnknownRecordError):
        return decode()
    for name in method_names():
        # A broken package matters only if it has the record, and then `decode` says so.
        with suppress(InputError):
            _built_in(name) if name in BUILT_IN else _installed(name)
    return decode()


def _built_in(name: str) -> "type[Estimator]":
    return getattr(import_module(BUILT_IN[name]), name)


@cache
def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _installed(name: str) -> list["type[Estimator]"]:
    """Import the classes that installed packages declare under this name."""
    methods = []
    for entry_point in _entry_points().select(name=name):
        source = f"the entry point {name} = {entry_point.value!r}"
        try:
            method = entry_point.load()
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"{source} cannot be imported ({error}); reinstall its package"
            ) from error
        _require_estimator(method, f"{source} gives")
        if method.__name__ != name:
            raise InputError(f"{source} must have its class's name, {method.__name__}")
        methods.append(method)
    return methods


def _require_estimator(method: Any, source: str) -> None:
    from mvdist.model.estimator import Estimator

    if not (isinstance(method, type) and issubclass(method, Estimator)) or isabstract(method):
        raise InputError(
            f"{source} {method!r}, but a method must be a subclass of an mvdist estimator that "
            "defines all its abstract methods"
        )


def _name_taken(method: type, holder: type) -> InputError:
    return InputError(
        f"{class_path(method)} and {class_path(holder)} have the same name, so files could not "
        "tell them apart; rename one of the classes, or uninstall its package"
    )
