"""CSV that any text survives, and scores in Zarr."""

import csv
import io

import pandas as pd
import zarr
from hypothesis import given
from hypothesis import strategies as st

import mvdist
from mvdist.model.tables import csv_text
from tests.support.assertions import assert_holds
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views(30))
TEXTS = st.text('a=+@,"\r\n\t', min_size=1, max_size=5)


@given(name=TEXTS, cells=st.lists(TEXTS, min_size=1, max_size=4))
def test_any_text_stays_one_cell_and_no_formula(name, cells):
    def guarded(text):
        return "'" * (text[0] in "=+@\r\n\t") + text

    text = csv_text(pd.DataFrame({name: cells, "score": -1.5}))
    rows = list(csv.reader(io.StringIO(text, newline="")))
    assert rows == [[guarded(name), "score"], *([guarded(cell), "-1.5"] for cell in cells)]
    assert text.endswith("-1.5\n")


def test_a_carriage_return_in_an_id_splits_no_row(tmp_path):
    ids = ["x\r=1+1", *X.index[1:]]
    views = [X.set_axis(ids), Y.set_axis(ids)]
    mvdist.CCA(1).fit(views).write_scores(views, tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv")["id"].tolist() == ids


def test_zarr_s_default_format_changes_nothing(tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        corpus = mvdist.ingest(tmp_path / "corpus", {"x": X, "y": Y})
        mvdist.CCA(1).fit(corpus).write_scores(corpus, tmp_path / "scores.zarr")
    assert_holds(corpus, x=X, y=Y)
    assert zarr.open_group(tmp_path / "scores.zarr", mode="r")["x"].shape == (30, 1)
