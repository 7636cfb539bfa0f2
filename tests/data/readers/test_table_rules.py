"""The rules that hold for every format: orientation, keys, codes, empty columns and folders."""

import os
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist
from mvdist import InputError, MvdistWarning, open_files
from mvdist.data.readers import spill
from mvdist.data.readers import table as table_module
from mvdist.data.readers.rules.transpose import transposed
from tests.support.assertions import assert_holds, contents

RANDOM = np.random.default_rng(0)
NAMES = pd.Index([f"S{row:02d}" for row in range(40)], name="sample")
X = pd.DataFrame(RANDOM.normal(size=(40, 5)).round(3), NAMES).add_prefix("x")
Y = pd.DataFrame(RANDOM.normal(size=(40, 4)).round(3), NAMES).add_prefix("y")
NUMBERS = np.sort(RANDOM.choice(10**6, 40, replace=False))
FORMATS = ["csv", "parquet", "xlsx", "jsonl"]


@pytest.fixture(autouse=True)
def in_small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table_module, "BATCH_BYTES", 3000)
    monkeypatch.setattr(spill, "RUN_BYTES", 1000)


def save(frame, name, index=True):
    """With its index as a plain column."""
    frame = frame.reset_index() if index else frame
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith("jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
        writers[name.rpartition(".")[2]](name, index=False)
    return name


def assay(seed):
    """Features in rows. Each has its own level."""
    levels = np.random.default_rng(0).normal(8, 2, (60, 1))
    values = levels + np.random.default_rng(seed).normal(size=(60, 40))
    return pd.DataFrame(values.round(3), [f"G{row}" for row in range(60)], NAMES.rename(None))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 30), st.booleans())
def test_any_cut_into_batches_transposes_alike(heights, width, is_sparse):
    values = np.arange(sum(heights) * width).reshape(-1, width) % 7
    runs = np.split(values, np.cumsum(heights)[:-1])
    wrap = sparse.csr_array if is_sparse else np.array
    batches = [table_module.Batch(wrap(run), range(len(run))) for run in runs]
    table = transposed(table_module.Table("t", "row", None, range(width), batches))
    assert_array_equal(
        sparse.vstack([sparse.csr_array(b.values) for b in table.batches]).toarray(), values.T
    )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("key", ["gene", "name"])
def test_two_assays_of_the_same_samples_need_their_layout_said(suffix, key):
    a, b = assay(1).rename_axis(key), assay(2).rename_axis(key)[:50].iloc[:, ::-1]
    views = {"a": save(a, f"a.{suffix}"), "b": save(b, f"b.{suffix}")}
    with pytest.raises(InputError, match=r"--items columns if the .* --items rows if the 60"):
        open_files(views, id=key)
    assert len(open_files(views, id=key, items="rows")) == 60
    corpus = open_files(views, items="columns")
    assert corpus.views["a"].columns == tuple(a.index)
    assert_holds(corpus, a=a.T, b=b.T)


@pytest.mark.parametrize("prefix", ["dim_", "emb", "V", "trait "])
def test_views_may_share_their_column_names(prefix):
    views = [assay(seed).T.set_axis(range(60), axis=1).add_prefix(prefix) for seed in (1, 2)]
    for name, view in zip("ab", views, strict=True):
        view.to_csv(f"{name}.csv")
    assert_holds(open_files({"a": "a.csv", "b": "b.csv"}), a=views[0], b=views[1])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_header_with_the_others_ids_is_followed_past_its_annotation(suffix):
    counts = (assay(1) * 10).round().rename_axis("gene")
    notes = pd.DataFrame({"Gene_Id": range(60), "Chr": "1;2", "baseMean": 0.5}, counts.index)
    views = {"a": save(notes.join(counts).assign(lineage="a; b"), f"a.{suffix}")}
    with pytest.warns(MvdistWarning) as notes:
        corpus = open_files(views | {"y": save(Y[::-1], "y.csv")}, id="sample")
    assert "'Gene_Id', 'Chr', 'baseMean', 'lineage'" in str(notes[-1].message)
    assert_holds(corpus, a=counts.T, y=Y)


def test_a_file_of_labels_settles_the_layout_and_a_row_can_give_them():
    diets = pd.DataFrame({"diet": ["fish", "sun"] * 20}, NAMES)
    for seed in (1, 2):
        assay(seed).to_csv(f"{seed}.csv")
    diets.rename_axis(None).to_csv("meta.csv")
    with pytest.warns(MvdistWarning, match="read the columns"):
        corpus = open_files({"a": "1.csv", "b": "2.csv"}, label="meta.csv#diet")
    assert_holds(corpus, a=assay(1).T, b=assay(2).T)
    pd.concat([diets.T, assay(1)]).to_csv("1.csv")
    corpus = open_files({"a": "1.csv"}, items={"a": "columns"}, label="diet")
    assert contents(corpus)["labels"] == diets["diet"].to_dict()
    assert_holds(corpus, a=assay(1).T)


def test_tables_that_mirror_each_other_are_in_doubt():
    assay(1).to_csv("a.csv")
    assay(2).T.to_csv("b.csv")
    views = {"a": "a.csv", "b": "b.csv"}
    with pytest.raises(InputError, match=r"--items a=columns if those .* --items a=rows"):
        open_files(views)
    assert_holds(open_files(views, items={"a": "columns"}), a=assay(1).T, b=assay(2).T)
    with pytest.warns(MvdistWarning, match="columns of view 'b'"):
        assert_holds(open_files(views, items={"a": "rows"}), a=assay(1), b=assay(2))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(5, None)])
def test_numeric_ids_under_any_names_are_asked_about(suffix, rows):
    x, y = X.set_axis(pd.Index(NUMBERS, name="who")), Y.set_axis(pd.Index(NUMBERS, name="nr"))[rows]
    views = {"x": save(x, f"x.{suffix}"), "y": save(y, f"y.{suffix}")}
    with pytest.raises(InputError, match="give --id x=who --id y=nr"):
        open_files(views)
    assert_holds(open_files(views, id={"x": "who", "y": "nr"}), x=x, y=y)


@pytest.mark.parametrize(
    ("in_x", "in_y"),
    [
        ({"chart": NUMBERS}, {"file": NUMBERS}),
        ({"chart": NUMBERS}, {"file": np.arange(40) * 3}),
        ({"year": 2000 + np.arange(40) // 10}, {"Jahr": 2000 + np.arange(40) // 10}),
        ({"time": np.arange(40) / 7}, {"Time": np.arange(40) / 7}),
        ({"family_id": np.arange(40) // 4}, {}),
        ({"year": 1950 + 2 * np.arange(40)}, {}),
    ],
)
def test_a_key_beside_the_id_is_no_measurement(in_x, in_y):
    views = {"x": save(X.assign(**in_x), "x.csv"), "y": save(Y.assign(**in_y)[::-1], "y.parquet")}
    (name,) = in_x
    with pytest.raises(InputError, match=f"column '{name}' .* FILE#-{name}, or give --real"):
        open_files(views, id="sample")
    assert open_files(views, id="sample", real=[*in_x, *in_y]).views["x"].width == 6
    views = {"x": f"x.csv#-{name}", "y": "y.parquet#y*"}
    assert_holds(open_files(views, id="sample"), x=X, y=Y)


def test_a_key_in_arrays_is_refused_but_ranks_and_copies_are_not():
    np.save("x.npy", np.c_[NUMBERS, X])
    np.save("y.npy", np.c_[Y, NUMBERS])
    with pytest.raises(InputError, match=r"column 0 and .* column 4"):
        open_files(["x.npy", "y.npy"])
    ranks = [save(view.rank(method="first"), f"{n}.csv", False) for n, view in enumerate((X, Y))]
    assert len(open_files(ranks)) == len(open_files([ranks[0], ranks[0]])) == 40


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("code", [-999, -99.9, 99, 9999, -32768])
def test_a_code_far_outside_its_column_must_be_named(suffix, code):
    x = X.copy()
    x.iloc[33, 2] = code
    views = {"x": save(x, f"x.{suffix}")}
    with pytest.raises(InputError, match=f"3[45], column 'x2': {code} looks .* --na {code} if"):
        open_files(views, id="sample")
    assert_holds(open_files(views, id="sample", real=code), x=x)
    assert_holds(open_files(views, id="sample", na=[code], missing="absent"), x=X.drop("S33"))


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int16"])
def test_codes_are_found_in_arrays(name, dtype):
    values = (X.to_numpy() * 3).astype(dtype)
    values[3] = -999
    np.save(name, values) if name == "x.npy" else zarr.create_array(name, data=values)
    with pytest.raises(InputError, match="row 4, column 0: -999 looks like a code"):
        open_files([name])
    assert_holds(open_files([name], na=-999), view0=pd.DataFrame(values).drop(3))


def test_a_usual_code_among_its_like_is_a_value():
    counts = pd.DataFrame({"rare": [0] * 39 + [99], "common": range(62, 102), "mark": 99})
    assert len(open_files([save(counts[::-1], "x.csv", False)])) == 40


@pytest.mark.parametrize("missing", ["refuse", "absent", "mean"])
def test_an_empty_column_is_left_out(missing):
    gappy = X.assign(x1=np.nan)
    gappy.loc["S03"] = np.nan
    with pytest.warns(MvdistWarning, match="empty in every row: 'x1'"):
        corpus = open_files({"x": save(gappy, "x.csv")}, id="sample", missing=missing)
    assert_holds(corpus, x=X.drop(columns="x1").drop("S03"))


def test_a_column_that_is_empty_for_a_day_is_a_gap():
    mvdist.ingest("c", {"x": X[:20], "y": Y[:20]})
    views = {"x": save(X[20:].assign(x1=np.nan), "x.csv"), "y": save(Y[20:], "y.csv")}
    with pytest.raises(InputError, match="line 2, column 'x1' is empty"):
        mvdist.ingest("c", views, id="sample")
    assert_holds(mvdist.ingest("c", views, id="sample", missing="absent"), x=X[:20], y=Y)


def test_a_gap_is_refused_although_its_column_fills_only_later():
    x = X.assign(x1=[np.nan] * 39 + [1.5])
    with pytest.raises(InputError, match="line 2, column 'x1' is empty"):
        open_files([save(x, "x.csv")], id="sample")


@pytest.mark.parametrize("suffix", FORMATS)
def test_text_among_the_confounds_becomes_indicators(suffix):
    confounds = pd.DataFrame({"site": [*"abca"] * 10, "age": NUMBERS % 50}, NAMES)
    save(confounds[:2], f"c/1.{suffix}")
    save(confounds[2:], f"c/2.{suffix}")
    views = {"x": save(X, "x.csv"), "y": save(Y, "y.csv"), "c": "c"}
    with pytest.raises(InputError, match="--categories"):
        open_files(views | {"c": f"c/2.{suffix}"}, id="sample")
    corpus = open_files(views, id="sample", categories="c")
    indicators = pd.get_dummies(confounds, prefix_sep="=", dtype=float)
    assert corpus.views["c"].columns == tuple(indicators)
    model = mvdist.CCA(confounds="c").fit(corpus)
    oracle = mvdist.CCA(confounds="c").fit({"x": X, "y": Y, "c": indicators.iloc[:, :3]})
    assert_allclose(model.correlations_, oracle.correlations_)
    few = open_files({"c": f"c/1.{suffix}"}, id="sample", categories="c", expected=model.views_)
    assert_holds(few, c=indicators[:2])


def save_vectors(folder, frame, write=np.save, name="{}.npy"):
    for key, row in frame.iterrows():
        path = Path(folder, name.format(key))
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, row.to_numpy())
    return folder


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (np.save, "{}.npy"),
        (lambda path, row: np.save(path, row[None]), "{}.npy"),
        (np.savetxt, "{}.txt.gz"),
        (lambda path, row: pd.DataFrame([row]).to_csv(path), "{}.csv"),
        (np.save, "{}/features.npy"),
    ],
)
def test_a_folder_of_one_vector_a_file_is_joined_on_the_names(write, name):
    x, y = X.drop("S03"), Y.drop("S30")
    views = {"x": save_vectors("x", x, write, name), "y": save_vectors("y", y, write, name)}
    assert contents(open_files(views))["x"].shape == (39, 5)
    assert_holds(open_files(views | {"y": save(y, "y.csv")}, id="sample"), x=x, y=y)


def test_file_names_that_differ_by_view_are_joined_on_their_numbers():
    x, y = X.drop("S03"), Y.drop("S30")
    save_vectors("x", x, name="{}_image.npy")
    save_vectors("y", y, name="text_{}.npy")
    x, y = (view.rename(index=lambda name: name[1:]) for view in (x, y))
    assert_holds(open_files({"x": "x", "y": "y"}), x=x, y=y)


def test_one_new_vector_file_is_one_row():
    mvdist.ingest_new_files("c", {"x": save_vectors("x", X[:3])})
    assert_holds(mvdist.ingest_new_files("c", {"x": save_vectors("x", X[3:4])}).corpus, x=X[:4])


def save_shards(folder, values, sizes, name="{}.npy"):
    Path(folder).mkdir()
    runs = np.split(np.asarray(values), np.cumsum([*sizes.values()])[:-1])
    for number, run in zip(sizes, runs, strict=True):
        np.save(f"{folder}/{name.format(number)}", run)
    return folder


@pytest.mark.parametrize("name", ["{}.npy", "text_emb_{}.npy"])
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({0: 10, 1: 10, 2: 10, 3: 10}, None),
        ({0: 20, 1: 20}, None),
        ({0: 10, 1: 10, 3: 10, 4: 10}, "only one of them has the files '2', '4'"),
        ({0: 9, 1: 11, 2: 10, 3: 10}, "file '0' has 10 and 9 rows"),
    ],
)
def test_shards_pair_by_position_only_if_they_agree(name, sizes, message):
    views = [save_shards("x", X, dict.fromkeys(range(4), 10)), save_shards("y", Y, sizes, name)]
    if message:
        with pytest.raises(InputError, match=message):
            open_files(views)
    assert_array_equal(contents(open_files(views, by_position=bool(message)))["view1"], Y)


@pytest.mark.parametrize("sizes", [{0: 20, 1: 20}, {0: 30, 1: 10}])
def test_shards_of_a_single_column_stay_one_column(sizes):
    views = [save_shards("x", X, sizes), save_shards("y", Y["y0"], sizes)]
    assert_array_equal(contents(open_files(views))["view1"], Y[["y0"]])


def test_ids_can_be_in_a_file_of_their_own():
    names = ["NA", *NAMES[1:]]
    x, y = X.set_axis(names), Y.set_axis(names)[::-1]
    np.save("x.npy", x)
    np.save("y.npy", y)
    Path("x.txt").write_text("\n".join(x.index))
    save(y.rename_axis("key").assign(diet="fish"), "meta/0.parquet")
    views = {"x": "x.npy", "y": "y.npy"}
    assert_holds(open_files(views, id={"x": "x.txt", "y": "meta#key"}), x=x, y=y)
    save(x.rename_axis("key"), "x.csv")
    corpus = open_files(views | {"x": "x.csv"}, id="meta#key", label="meta#diet")
    assert_holds(corpus, x=x, y=y)
    assert contents(corpus)["labels"] == dict.fromkeys(names, "fish")
    np.save("y.npy", y[:30])
    with pytest.raises(InputError, match=r"has 40 ids, but .* has 30 rows"):
        open_files({"y": "y.npy"}, id="meta#key")


def test_several_rows_for_one_id_form_a_group():
    captions = pd.concat([Y[1:], Y[1:] + 1])
    views = {"x": save(X, "x.csv"), "y": save(captions, "y.csv")}
    with pytest.warns(MvdistWarning, match="78 rows for 39 ids"):
        stored = contents(open_files(views, id="sample"))
    assert (len(stored["x"]), len(stored["y"])) == (79, 78)
    assert_array_equal(stored["x"].loc[["S07#1", "S07#2"]], X.loc[["S07", "S07"]])
    assert_allclose(stored["y"].loc["S07#2"], Y.loc["S07"] + 1)
    assert stored["groups"] == {item: item[:3] for item in stored["x"].index}


@pytest.mark.parametrize("rows", [pd.concat([Y, Y[:1] + 1]), pd.concat([Y, Y])])
def test_repeats_that_look_like_a_mistake_must_be_asked_for(rows):
    views = {"x": save(X, "x.csv"), "y": save(rows, "y.csv")}
    with pytest.raises(InputError, match=r"'S00' is repeated .* give --group sample"):
        open_files(views, id="sample")
    assert len(open_files(views, id="sample", group="sample")) == len(rows)


def test_a_long_table_is_named_as_such():
    long = X.rename_axis(columns="feature").stack().rename("value")
    with pytest.raises(InputError, match="is a long table"):
        open_files([save(long, "x.csv")], id="sample")


@pytest.mark.parametrize("source", ["t", "t/day=1", "t/*/*.parquet"])
def test_a_versioned_table_is_not_read_as_its_files(source):
    Path("t/_delta_log").mkdir(parents=True)
    Path("t/_delta_log/0.json").write_text("{}")
    save(X, "t/day=1/old.parquet")
    with pytest.raises(InputError, match="Delta table"):
        open_files([source], id="sample")


@pytest.mark.parametrize("source", ["x", "x/*/*.csv"])
def test_an_unreadable_subfolder_is_not_passed_over(source, monkeypatch):
    Path("x").mkdir()
    save(X[:20], "x/a/1.csv")
    save(X[20:], "x/b/1.csv")
    scan = os.scandir

    def scandir(path):
        # File modes would not stop a test that runs as root.
        if str(path).endswith("x/b"):
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match=r"cannot list .*x/b \(Permission denied\)"):
        open_files([source], id="sample")


def test_the_files_of_a_url_keep_its_login_host_and_query():
    class Hosted(fsspec.get_filesystem_class("dir")):
        """Like FTP, it lists bare paths, and opens nothing without its host and user."""

        protocol = "boxed"

        def __init__(self, address):
            assert address.startswith("boxed://me@box/") and address.endswith("?sig=1")
            super().__init__(os.getcwd(), fsspec.filesystem("file"))

        _get_kwargs_from_urls = staticmethod(lambda url: {"address": url})
        _strip_protocol = classmethod(lambda _, url: url.split("box/")[-1].split("?")[0])

    Hosted.cachable = False
    fsspec.register_implementation("boxed", Hosted, clobber=True)
    save(X[:20], "x/1.parquet")
    X[20:].to_csv("x/2.csv.gz")
    assert_holds(open_files({"x": "boxed://me@box/x?sig=1"}, id="sample"), x=X)


@pytest.mark.parametrize(
    ("left", "right"),
    [("P{}_rna", "P{}_protein"), ("TC-{}a", "tc.{}A"), ("X{}", "X{}"), ("ko{}", "ko{}")],
)
def test_features_in_rows_are_doubted_however_the_samples_are_spelt(left, right):
    for seed, spelling in enumerate((left, right), 1):
        assay(seed).set_axis(map(spelling.format, range(40)), axis=1).to_csv(f"{seed}.csv")
    with pytest.raises(InputError, match="the layout is in doubt"):
        open_files(["1.csv", "2.csv"])


def test_rows_named_as_genes_are_doubted_without_a_header():
    for seed in (1, 2):
        assay(seed).rename(index="ENSG00{}".format).to_csv(f"{seed}.csv", header=False)
    with pytest.raises(InputError, match="rows that look like features"):
        open_files(["1.csv", "2.csv"], id=0)


def test_spectra_with_a_baseline_are_rows():
    random = np.random.default_rng(1)
    for name in ("a.csv", "b.csv"):
        spectra = 9 * random.normal(size=(40, 1)) + random.normal(size=(40, 50)).cumsum(axis=1)
        save(pd.DataFrame(spectra).add_prefix("nm"), name, index=False)
    assert len(open_files(["a.csv", "b.csv"])) == 40


def test_arrays_that_pair_once_one_is_transposed_say_so():
    np.save("x.npy", X.T)
    np.save("y.npy", Y)
    with pytest.raises(InputError, match="--items x=columns"):
        open_files({"x": "x.npy", "y": "y.npy"})
    corpus = open_files({"x": "x.npy", "y": "y.npy"}, items={"x": "columns"})
    assert_array_equal(contents(corpus)["x"], X)


@pytest.mark.parametrize("key", [np.arange(40) // 2, np.arange(40) / 4, NUMBERS + 10**18])
def test_any_key_in_another_order_stops_pairing_by_position(key):
    views = [save(X.assign(a=key), "x.csv", False), save(Y.assign(b=key)[::-1], "y.csv", False)]
    with pytest.raises(InputError, match=r"column 'a' and .* column 'b'"):
        open_files(views)


@pytest.mark.parametrize(
    ("in_x", "in_y"),
    [
        (NUMBERS % 2, NUMBERS % 2),
        (NUMBERS / 7, NUMBERS / 7),
        (np.arange(40) / 12, np.arange(40) / 9),
    ],
)
def test_a_class_a_copy_or_a_clock_in_both_views_is_refused(in_x, in_y):
    views = [save(X.assign(a=in_x), "x.csv"), save(Y.assign(b=in_y), "y.csv")]
    with pytest.raises(InputError, match="agree in every row"):
        open_files(views, id="sample")


def test_minus_one_is_a_code_only_far_from_the_rest():
    ages = np.r_[-1, -1, np.arange(38) % 9 + 60]
    with pytest.raises(InputError, match="-1 looks like a code"):
        open_files([save(X.assign(age=ages), "x.csv")], id="sample")
    signed = X.assign(sign=[-1, 1] * 20, size=50.5)
    assert_holds(open_files({"x": save(signed, "x.csv")}, id="sample"), x=signed)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("{}.npy", lambda path, row: np.save(path, row.to_numpy()[:, None])),
        ("{}.jpg.npy", np.save),
        ("{}.json", lambda path, row: row.to_json(path, orient="values")),
        ("{}.csv", lambda path, row: pd.Series(row.to_numpy()).to_csv(path)),
        ("{}.tsv", lambda path, row: row.to_csv(path, sep="\t", header=False)),
    ],
)
def test_a_file_of_one_column_is_one_item(name, write):
    Path("x").mkdir()
    Path("x/README.md").write_text("One file for each sample.")
    for sample, row in X[2:].iterrows():
        write(f"x/{name.format(sample)}", row)
    assert_holds(open_files({"x": "x", "y": save(Y, "y.csv")}, id="sample"), x=X[2:], y=Y)


def test_shards_of_one_column_with_their_own_ids_stay_rows():
    save(X[:20][["x0"]], "x/a.csv")
    save(X[20:][["x0"]], "x/b.csv")
    assert_holds(open_files({"x": "x"}, id="sample"), x=X[["x0"]])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (["img_cat", "img_dog"], ["txt_cat", "txt_fox"]),
        (["vit32_0", "vit32_1"], ["e5_0", "e5_2"]),
        (["2024-01-01", "2024-01-02"], ["2024-01-03", "2024-01-04"]),
    ],
)
def test_shards_of_other_items_do_not_pair(left, right):
    for folder, names in (("x", left), ("y", right)):
        Path(folder).mkdir()
        for name in names:
            np.save(f"{folder}/{name}.npy", X)
    with pytest.raises(InputError, match="only one of them has the files"):
        open_files(["x", "y"])


@pytest.mark.parametrize("name", ["ids.txt", "ids.json", "ids.csv"])
def test_lists_of_ids_are_read_as_people_save_them(name):
    ids = pd.Series([f"New York, {row}" for row in range(40)], name="key")
    Path("ids.txt").write_text("\n".join(ids))
    ids.to_json("ids.json", orient="values")
    ids.to_csv("ids.csv")
    np.save("x.npy", X)
    assert_holds(open_files({"x": "x.npy"}, id=name), x=X.set_axis(ids))


def test_days_in_text_join_days_in_typed_files():
    days = pd.date_range("2020-01-01", periods=40, name="day")
    views = {"x": save(X.set_axis(days), "x.parquet"), "y": save(Y.set_axis(days)[::-1], "y.csv")}
    names = days.strftime("%Y-%m-%d")
    assert_holds(open_files(views, id="day"), x=X.set_axis(names), y=Y.set_axis(names))


@pytest.mark.parametrize("suffix", FORMATS)
def test_text_beside_a_column_of_vectors_is_passed_over(suffix):
    frame = pd.DataFrame({"caption": "a dog", "vector": X.to_numpy().tolist()}, NAMES)
    assert_holds(open_files({"x": save(frame, f"x.{suffix}")}, id="sample"), x=X)
    with pytest.raises(InputError, match="give --id 'sample'"):
        open_files({"x": f"x.{suffix}"})


@pytest.mark.parametrize("key", [None, "gene"])
def test_a_corpus_knows_its_features_among_a_files_rows(key):
    mvdist.ingest("c", {"x": X[:20]})
    X[20:].T.rename_axis(key)[::-1].to_csv("x.csv")
    assert_holds(mvdist.ingest("c", {"x": "x.csv"}), x=X)


def test_numeric_ids_that_overlap_little_are_asked_about():
    x, y = X.assign(a=NUMBERS)[:26], Y.assign(b=NUMBERS)[14:]
    with pytest.raises(InputError, match="give --id x=a --id y=b"):
        open_files({"x": save(x, "x.csv", False), "y": save(y, "y.csv", False)})


def test_the_remedy_for_a_repeated_sample_works_with_the_items_in_columns():
    views = {"x": save(X.rename(index={"S01": "S00"}).T.rename_axis("gene"), "x.csv")}
    with pytest.raises(InputError, match="give --group id if"):
        open_files(views, id="gene", items="columns")
    assert len(open_files(views, id="gene", items="columns", group="id")) == 40


@pytest.mark.parametrize(
    ("corner", "first", "second"),
    [
        ("sample", [f"MCF{n}" for n in range(40)], [f"MCF{n}" for n in range(40)]),
        ("name", [f"GSM{n}" for n in range(40)], [f"GSM{n}" for n in range(40, 80)]),
        ("name", range(40), range(40)),
    ],
)
def test_assays_of_the_same_genes_are_in_doubt_under_other_headers(corner, first, second):
    files = {
        view: save(assay(seed).set_axis(header, axis=1).rename_axis(corner), f"{view}.csv")
        for view, seed, header in (("x", 1, first), ("y", 2, second))
    }
    with pytest.raises(InputError, match="the layout is in doubt"):
        open_files(files, id=corner)
    assert len(open_files(files, id=corner, items="rows")) == 60


def test_the_only_negative_number_of_a_wide_column_is_a_code():
    incomes = pd.DataFrame({"income": np.linspace(90, 4000, 40), "x": X["x0"]}, NAMES)
    incomes.iloc[[3, 9], 0] = -999
    with pytest.raises(InputError, match="line 5, column 'income': -999 looks like a code"):
        open_files({"x": save(incomes, "x.csv")}, id="sample")
    incomes["balance"] = np.linspace(-1000, 1000, 40)
    assert len(open_files({"x": save(incomes, "x.csv")}, id="sample")) == 40
    np.save("quantised.npy", [[-9, -8], *([row, -row] for row in range(0, 40, 4))])
    assert len(open_files({"x": "quantised.npy"})) == 11


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_of_means_under_the_table_is_refused(suffix):
    summarised = pd.concat([X, X.agg(["mean", "std"]).round(3)]).rename_axis("sample")
    with pytest.raises(InputError, match="42 is the mean of the rows above it"):
        open_files({"x": save(summarised, f"x.{suffix}")}, id="sample")
    for items in (summarised.rename({"mean": "filled in"}), X.rename({"S39": "mean"})):
        assert_holds(open_files({"x": save(items, f"x.{suffix}")}, id="sample"), x=items)


def test_the_advice_for_shuffled_row_numbers_names_their_column():
    x, y = (frame.reset_index(drop=True) for frame in (X, Y))
    x.to_csv("x.csv")
    y[::-1].to_csv("y.csv")
    with pytest.raises(InputError, match="give --id 0 to join on the row numbers"):
        open_files({"x": "x.csv", "y": "y.csv"})
    assert_holds(open_files({"x": "x.csv", "y": "y.csv"}, id=0), x=x, y=y)


def test_files_of_one_vector_join_with_several_rows_for_each():
    Path("x").mkdir()
    for number, row in enumerate(X.to_numpy()[:20]):
        np.save(f"x/img_{number:03d}.npy", row)
    captions = Y.set_axis(pd.Index(np.arange(40) // 2, name="image"))
    with pytest.warns(MvdistWarning, match="40 rows for 20 ids"):
        corpus = open_files({"x": "x", "y": save(captions[::-1], "y.csv")}, id="image")
    assert len(corpus) == 40
    assert_allclose(contents(corpus)["x"].loc["7#2"], X.iloc[7])
    assert_allclose(contents(corpus)["y"].loc["7#2"], Y.iloc[14])


def test_a_vector_in_a_list_of_one_object_is_a_field():
    answers = pd.DataFrame({"data": [[{"embedding": list(row)}] for row in X.to_numpy()]}, NAMES)
    corpus = open_files({"x": save(answers, "x.jsonl") + "#data.embedding"}, id="sample")
    assert_allclose(contents(corpus)["x"].loc[NAMES], X)


def test_a_shuffled_parquet_index_beside_a_default_one_can_be_sorted():
    x, y = (frame.reset_index(drop=True) for frame in (X, Y))
    x.to_parquet("x.parquet")
    y.sort_values("y0").to_parquet("y.parquet")
    with pytest.raises(InputError, match="or sort by those ids"):
        open_files({"x": "x.parquet", "y": "y.parquet"})
    pd.read_parquet("y.parquet").sort_index().to_parquet("y.parquet")
    assert_holds(open_files({"x": "x.parquet", "y": "y.parquet"}), x=x, y=y)
