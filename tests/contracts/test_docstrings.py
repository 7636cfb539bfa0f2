"""Every module says what it is for, and every export can be used from its docstring alone."""

import inspect
from dataclasses import fields, is_dataclass

import pytest
from docstring_parser import DocstringStyle, parse

import mvdist
import mvdist_flows
from tests.support.package import package_modules


def public_objects(name):
    """An export, and the public methods or functions that mvdist gives it, by dotted name."""
    export = getattr(mvdist, name)
    if inspect.ismodule(export):
        return {f"{name}.{member}": getattr(export, member) for member in export.__all__}
    members = inspect.getmembers_static(export) if inspect.isclass(export) else []
    methods = {
        f"{name}.{member}": getattr(export, member)
        for member, _ in members
        if not member.startswith("_") and inspect.isroutine(getattr(export, member, None))
    }
    ours = {key: method for key, method in methods.items() if is_ours(method)}
    return {name: export} | ours


def is_ours(function):
    return (getattr(function, "__module__", None) or "").startswith("mvdist")


def docstring_faults(documented):
    """What the NumPy docstring of a function or class lacks."""
    is_class = inspect.isclass(documented)
    text = inspect.cleandoc(documented.__doc__ or "") if is_class else inspect.getdoc(documented)
    docstring = parse(text or "", DocstringStyle.NUMPYDOC)
    if not docstring.short_description:
        return ["no docstring"]
    # A record's fields are its attributes.
    is_record = is_dataclass(documented)
    described = {
        name.strip("* ")
        for entry in docstring.params
        if entry.description and (is_record or entry.args[0] != "attribute")
        for name in entry.arg_name.split(",")
    }
    if is_record:
        names = [field.name for field in fields(documented)]
    elif is_class and not is_ours(documented.__init__):
        names = []
    else:
        names = list(inspect.signature(documented).parameters)
    names = [name for name in names if name != "self" and not name.startswith("_")]
    faults = [f"no description of {name}" for name in names if name not in described]
    if not is_record:
        faults += [f"{name} is no parameter" for name in sorted(described - set(names))]
    if not is_class and returns_a_value(documented) and not docstring.many_returns:
        faults.append("no Returns or Yields")
    return faults


def returns_a_value(function):
    annotation = inspect.signature(function).return_annotation
    return annotation not in (None, "None") and "Iterator[None]" not in str(annotation)


@pytest.mark.parametrize("name", [name for name in mvdist.__all__ if not name.startswith("_")])
def test_an_export_and_its_methods_describe_their_parameters_and_results(name):
    faults = {key: docstring_faults(found) for key, found in public_objects(name).items()}
    assert not {key: lacking for key, lacking in faults.items() if lacking}


def test_an_incomplete_docstring_is_noticed():
    def scale(rows, factor, *, copy=True) -> list:
        """Scale rows.

        Parameters
        ----------
        rows : list
            The rows.
        factor : a type, with no description below it
        offset : float
            A parameter that has gone.
        """

    assert docstring_faults(scale) == [
        "no description of factor",
        "no description of copy",
        "offset is no parameter",
        "no Returns or Yields",
    ]
    assert docstring_faults(lambda: None) == ["no docstring"]
    assert "RidgeCCA.fit" in public_objects("RidgeCCA")


def test_every_module_has_a_docstring():
    modules = [*package_modules(mvdist), *package_modules(mvdist_flows)]
    assert not [module.__name__ for module in modules if not module.__doc__]
