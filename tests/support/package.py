"""The package's modules, for the tests that hold for all of them."""

import importlib
import pkgutil

import mvdist


def package_modules(package=mvdist):
    """The package and every module in it, imported, except the one that starts the command."""
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    names = [module.name for module in found if not module.name.endswith(".__main__")]
    return [package, *map(importlib.import_module, names)]
