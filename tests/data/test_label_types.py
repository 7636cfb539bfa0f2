"""Labels from files have one type, and a method says when it does not use them."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mvdist
from tests.support.assertions import contents

PADDED = ["01", "02", "10"]


def labels_of(corpus):
    return set(contents(corpus)["labels"].values())


def table(path, classes, first_id=0):
    labels = np.repeat(classes, 12)
    values = np.random.default_rng(first_id).normal(size=(len(labels), 2))
    values[:, 0] += [9 * PADDED.index(label) if label in PADDED else 0 for label in labels]
    frame = pd.DataFrame(values, columns=["u", "v"]).assign(kind=labels)
    frame.set_axis(frame.index + first_id).to_csv(path, index_label="id")
    return mvdist.open_files({"a": path, "b": path}, id="id", label="kind")


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(PADDED, set(PADDED)), (["1", "other"], {"1", "other"}), (["1", "10"], {1, 10})],
)
def test_the_labels_of_a_table_have_one_type(tmp_path, classes, expected):
    assert labels_of(table(tmp_path / "t.csv", classes)) == expected


def test_numbered_class_folders_are_all_text(tmp_path):
    for name in PADDED:
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4), int(name)).save(tmp_path / name / "one.png")
    assert labels_of(mvdist.open_files({"image": tmp_path})) == set(PADDED)


@pytest.mark.parametrize("batches", [[["10"], PADDED], [PADDED, ["10"], ["10"], ["10"]]])
def test_a_class_is_one_class_in_every_batch(tmp_path, batches):
    for index, classes in enumerate(batches):
        batch = table(tmp_path / f"{index}.csv", classes, 100 * index)
        corpus = mvdist.ingest(tmp_path / "corpus", batch)
    assert labels_of(corpus) == set(PADDED)
    again = mvdist.ingest(tmp_path / "corpus", table(tmp_path / "again.csv", batches[0]))
    assert again.n_rows == corpus.n_rows


def test_a_model_knows_its_classes_in_either_type(tmp_path):
    corpus = table(tmp_path / "all.csv", PADDED)
    model = mvdist.CoTraining().fit(corpus)
    assert model.classes_.tolist() == PADDED
    assert model.score(table(tmp_path / "ten.csv", ["10"], 100)) == 1
    rows = contents(corpus)
    mixed = pd.Series(
        {row: 10 if label == "10" else label for row, label in rows["labels"].items()}
    )
    assert mvdist.CoTraining().fit({view: rows[view] for view in "ab"}, mixed).score(corpus) == 1


@pytest.mark.parametrize("fit", ["fit", "partial_fit", "fit_transform"])
def test_a_method_that_does_not_use_labels_says_so_and_still_fits(fit):
    views, model = list(np.random.default_rng(0).normal(size=(2, 60, 3))), mvdist.CCA(1)
    with pytest.warns(mvdist.MvdistWarning, match="CCA does not learn from y"):
        getattr(model, fit)(views, np.arange(60) % 2)
    assert model.n_rows_ == 60
