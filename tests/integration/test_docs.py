"""The Python examples in the documentation run as written. Tutorials have their own test."""

import re
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if page.parent.name != "tutorials"
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def case(page):
    return pytest.param(
        page, id=str(page.relative_to(ROOT)), marks=() if page.parent == ROOT else pytest.mark.slow
    )


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples(page)), "utf-8")
    command = [sys.executable, "example.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
