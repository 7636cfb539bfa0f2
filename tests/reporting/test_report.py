"""The page, as a file and in a browser; the command; a registry's version."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mvdist
from mvdist import InputError
from mvdist.cli.report_command import report as report_command
from mvdist.reporting import pictures
from tests.support.assertions import contents
from tests.support.paths import FORMATS
from tests.support.reports import CLASSES, NAMES, VIEWS, NearestMean, awkward_views, rows_of
from tests.support.views import framed, linked_views

DATA, LABELS = awkward_views()
TRAINING, TEST = rows_of(DATA, slice(160)), rows_of(DATA, slice(160, None))
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# A report allows no script, so a page round it does the measuring.
PROBE = """<body><script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")]
  .map(({contentDocument: page, width}) => ({
    title: page.title, first: page.querySelector("h1").innerText, text: page.body.textContent,
    overflow: page.documentElement.scrollWidth - width,
    tags: [...page.querySelectorAll("script, i, u, a, link, iframe")].length,
    pictures: [...page.images].map(own => own.naturalWidth > 0 && own.src.startsWith("data:")),
  })))
</script>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    test = TEST | {VIEWS[1]: TEST[VIEWS[1]][5:]}
    model = mvdist.RidgeCCA(2, scale=True).fit(TRAINING)
    classifier = NearestMean().fit(TRAINING, LABELS[:160])
    return [
        mvdist.report(model, test, folder / "space.html", title=NAMES[0]),
        mvdist.report(classifier, TEST, folder / "classes.html", LABELS[160:]),
    ]


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering takes most of a report's time."""
    monkeypatch.setattr(pictures.Figure, "draw", lambda *arguments, **options: None)


def test_a_browser_shows_the_finding_first_and_names_as_text(pages, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    frames = [
        f'<iframe width="{width}" src="{Path(finding.path).as_uri()}"></iframe>'
        for finding in pages
        for width in (340, 1200)
    ]
    (tmp_path / "probe.html").write_text(PROBE + "".join(frames))
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    command.append((tmp_path / "probe.html").as_uri())
    dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    for rendered, finding in zip(seen, [pages[0]] * 2 + [pages[1]] * 2, strict=True):
        assert (rendered["first"], rendered["tags"]) == (finding.headline, 0)
        assert rendered["overflow"] <= 0
    assert seen[0]["title"] == NAMES[0]
    assert seen[0]["pictures"] == [True] * 9
    assert all(name in seen[0]["text"] for name in NAMES + VIEWS)
    assert all(name in seen[2]["text"] for name in [*CLASSES, "<rule>", "b & c: 0.5"])


def test_a_loading_has_a_bar_of_its_size_on_the_side_of_its_sign(pages):
    bar = r'class="bar( negative)?" style="width: ([\d.]+)%"></div></td>'
    loading = r"<td>(\N{MINUS SIGN}?)([\d.]+)<"
    bars = re.findall(bar + loading, Path(pages[0].path).read_text("utf-8"))
    assert {bool(sign) for _, _, sign, _ in bars} == {True, False}
    for side, width, sign, size in bars:
        assert bool(side) == bool(sign)
        assert float(width) == pytest.approx(50 * float(size), abs=0.08)


def test_the_file_has_the_figures_and_refers_to_nothing(pages):
    space, classes = (Path(finding.path).read_text("utf-8") for finding in pages)
    for page in (space, classes):
        assert not re.search(r'<script|href=|url\(|@import|src="(?!data:)', page)
    assert all(
        f"<b>{correlation:.2f}</b>" in space for correlation in pages[0].components["held_out"]
    )
    assert "recall@10" in space
    assert f"<b>{pages[1].accuracy['accuracy']:.1%}</b>" in classes


def test_only_an_earlier_report_is_replaced(tmp_path, passes):
    model, path = NearestMean().fit(TRAINING, LABELS[:160]), tmp_path / "page.html"
    path.write_text("mine")
    passes.clear()
    for target, message in ((path, "exists"), (tmp_path / "page.pdf", "end it in .html")):
        with pytest.raises(InputError, match=message):
            mvdist.report(model, TEST, target)
    assert (path.read_text(), passes) == ("mine", [])
    assert mvdist.report(model, TEST, path, overwrite=True).headline == "The accuracy is unknown."
    assert mvdist.report(model, TEST, path, LABELS[160:]).headline in path.read_text()
    assert os.listdir(tmp_path) == ["page.html"]


def test_the_command_judges_a_version_on_what_retraining_held_out(tmp_path, undrawn):
    x, y = map(framed, linked_views(1100))
    corpus = mvdist.ingest(tmp_path / "corpus", {"x": x[:1000], "y": y[:1000]})
    run = mvdist.retrain(mvdist.CCA(1), corpus, tmp_path / "models")

    def reported(path):
        arguments = [run.registry, path, "--out", str(tmp_path / "page.html"), "--json"]
        return json.loads(
            CliRunner().invoke(report_command, arguments, catch_exceptions=False).stdout
        )

    found = reported(corpus.path)
    held_out = x.index[:1000].difference(contents(mvdist.training_rows(corpus))["x"].index)
    assert found["basis"] == f"Judged on {len(held_out)} rows that retraining held out."
    expected = mvdist.load_model(run.registry).correlations([x.loc[held_out], y.loc[held_out]])
    assert_allclose(found["components"][0]["held_out"], expected)
    assert "CCA of x and y, version 1" in Path(found["path"]).read_text()
    others = mvdist.ingest(tmp_path / "others", {"x": x[1000:], "y": y[1000:]})
    assert reported(others.path)["basis"] == "Judged on 100 rows that the model never saw."
    mvdist.publish_model(mvdist.CCA(1).fit(corpus), run.registry)
    assert reported(corpus.path)["n_refits"] == 5


def test_a_kernel_model_of_the_first_release_is_reported(tmp_path, undrawn):
    folder = FORMATS / "1"
    model, corpus = mvdist.load_model(folder / "registry", 2), mvdist.open_corpus(folder / "corpus")
    found = mvdist.report(model, corpus, tmp_path / "page.html")
    assert found.basis.startswith("The model cannot tell whether these rows were in its training")
    assert "here on\nthe rows given" in Path(found.path).read_text()
