"""Imports that nothing else would check: those between tests, and those of the scripts."""

import ast
import pkgutil

import pytest

from tests.support.paths import ROOT

SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("examples/*.py")])


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_tests_share_helpers_only_through_the_support_package():
    faults = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in ROOT.glob("tests/**/*.py")
        for name in imported_names(file)
        if name.startswith(("tests.", ".")) and not name.startswith("tests.support.")
    ]
    assert not faults


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_what_a_script_imports_from_mvdist_exists(script):
    for name in imported_names(script):
        if name.startswith("mvdist"):
            pkgutil.resolve_name(name)
