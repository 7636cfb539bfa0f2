"""A report on embeddings leads with retrieval, and one on named columns does not."""

import re

import pandas as pd
import pytest

import mvdist
from mvdist.reporting.retrieval_lead import retrieval_headline
from tests.support.views import linked_views

X, Y = linked_views(450, (64, 70), noise=0.3)


@pytest.mark.slow
def test_the_page_opens_with_the_recall_and_folds_the_loadings_away(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)
    model, test = mvdist.CCA(1).fit([X[:300], Y[:300]]), [X[300:], Y[300:]]
    finding = mvdist.report(model, test, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    lowest = mvdist.evaluate(model, test, k=1).retrieval["value"][::2].min()
    assert f"<h1>A held-out row finds its partner first, among 150 rows, {lowest:.1%}" in page
    assert finding.headline in page
    assert re.findall('<section id="(?!notes)(.*?)"', page)[:2] == ["retrieval", "components"]
    assert page.count('id="retrieval"') == 1
    assert page.index("<details>") < page.index('id="columns"')


@pytest.mark.parametrize(
    ("first_name", "n_gallery", "leads"),
    [("emb_0", 100, True), ("TP53", 100, False), ("emb_0", 99, False)],
)
def test_only_numbered_columns_and_enough_rows_count_as_embeddings(first_name, n_gallery, leads):
    named = pd.DataFrame(X, columns=[first_name, *(f"emb_{number}" for number in range(1, 64))])
    model = mvdist.CCA(1).fit([named, Y])
    table = pd.DataFrame({"measure": "recall@1", "value": [0.5, 0.25], "gallery": n_gallery})
    expected = "A held-out row finds its partner first, among 100 rows, 25.0% to 50.0% of the time."
    assert retrieval_headline(model.fitted_, table) == (expected if leads else None)


def test_an_adapter_leads_with_the_recall_in_its_target():
    model = mvdist.EmbeddingAdapter("old").fit({"new": X, "old": X[:, ::-1]})
    table = pd.DataFrame({"target": ["old", "new"], "value": [0.5, 0.25]})
    headline = retrieval_headline(model.fitted_, table.assign(measure="recall@1", gallery=100))
    assert headline.endswith("among 100 rows, 50.0% of the time.")
