"""The tutorials run as they are written, and show the figures that come out.

After a change that moves their figures, write the new output and pictures into the pages with

    MVDIST_SHARED=FOLDER python -m tests.support.tutorials [NAME ...]
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.tutorial_stand_ins import stand_in_for
from tests.support.tutorials import TUTORIALS, pictures_of, run_tutorial, steps_of

NUMBER = r"(\d+(?:\.\d+)?)"
# For each page, patterns that find its key figures, and how far another machine may move each.
KEY_FIGURES = {
    "first-fit": {
        rf"^[123] +{NUMBER} +{NUMBER} +\S+ +\S+$": 0.02,
        rf"All 10 components hold on held-out rows, with correlations from {NUMBER}": 0.02,
        rf"recall@10? +{NUMBER}": 0.04,
    },
    "new-encoder": {
        rf"queries, \w+ index +{NUMBER} +{NUMBER}": 0.04,
        rf"Expected recall: {NUMBER}": 0.02,
    },
    "multi-omics": {
        rf"^1 +{NUMBER} +{NUMBER} +{NUMBER}$": 1.5,
        rf"(?:patients|rates|rows is):? {NUMBER}%": 3,
        rf"(?:ZNF552|ER-alpha|GATA3) +{NUMBER}": 0.05,
    },
    "few-pairs": {
        rf"^\d+ pairs\D+{NUMBER} +{NUMBER} +{NUMBER}$": 0.03,
    },
    "nightly-retraining": {
        rf"(?:Promoted version|Exit status:|Rows:|and read) {NUMBER}": 0,
        rf"Segment \w+ \({NUMBER} rows": 0,
        rf"its mean correlation is {NUMBER}, against {NUMBER}": 0.02,
        rf"its recall@1 is {NUMBER}%, against {NUMBER}%": 3,
    },
}
PAGES = [TUTORIALS / f"{name}.md" for name in KEY_FIGURES]
each_page = pytest.mark.parametrize("page", PAGES, ids=KEY_FIGURES)


def figures(pattern, outputs):
    text = re.sub(r"(?<=\d),(?=\d)", "", "".join(filter(None, outputs)))  # 1,200 is one number
    return np.array(re.findall(pattern, text, re.MULTILINE), dtype=float)


def test_every_tutorial_is_tested_and_every_picture_is_shown():
    assert set(TUTORIALS.glob("*.md")) - {TUTORIALS / "index.md"} == set(PAGES)
    shown = {name for page in PAGES for name in pictures_of(page)}
    assert shown == {file.name for file in (TUTORIALS / "images").iterdir()}


@each_page
def test_a_tutorial_shows_its_key_figures_and_no_warning(page):
    shown = [step.shown for step in steps_of(page)]
    assert not [pattern for pattern in KEY_FIGURES[page.stem] if not figures(pattern, shown).size]
    assert not [output for output in shown if output and "Warning" in output]


@pytest.mark.slow
@each_page
def test_a_tutorial_gives_what_it_shows(page, tmp_path, request):
    steps = steps_of(page)
    needs_data = any(stand_in_for(step.code) for step in steps)
    data = request.getfixturevalue("shared").resolve() / "data" if needs_data else None

    outputs = run_tutorial(page, tmp_path, data)

    shown = [step.shown for step in steps]
    assert all(output for output, text in zip(outputs, shown, strict=True) if text)
    for pattern, tolerance in KEY_FIGURES[page.stem].items():
        found, expected = figures(pattern, outputs), figures(pattern, shown)
        assert_allclose(found, expected, atol=tolerance, err_msg=pattern, strict=True)
    assert not [name for name in pictures_of(page) if not (tmp_path / name).exists()]
