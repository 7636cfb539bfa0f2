"""Text files and spreadsheets as people save them."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mvdist import InputError, MvdistWarning, open_files
from mvdist.data.readers import table as table_module
from tests.support.assertions import assert_holds, contents

TABLE = pd.DataFrame(
    {"größe": [1.5, -20.25, 1234.5, 4.0], "b c": [7.0, 8, 9, 0], "d": [1e-5, 0.125, 3, 2.5]},
    pd.Index(["007", "7", "Zoë, jr", "NA"], name="mouse"),
)
CLEAN = TABLE.to_csv(lineterminator="\n")
SEMICOLONS = TABLE.to_csv(sep=";", decimal=",", lineterminator="\n")
NUMBERS = TABLE.reset_index(drop=True)


@pytest.fixture
def read(tmp_path):
    def read(content, name="view.csv", select="", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_files({"x": f"{tmp_path / name}{select}"}, **options)

    return read


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(sep="\t"),
    "pipes": TABLE.to_csv(sep="|"),
    "semicolons": TABLE.to_csv(sep=";"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "grouped thousands": SEMICOLONS.replace("1234,5", "1.234,5"),
    "spaced thousands": SEMICOLONS.replace("1234,5", "1\u00a0234,5"),
    "all quoted": TABLE.to_csv(quoting=1),
    "spaces": TABLE.to_csv(sep=" ").replace("0 ", "0   "),
    "separator note": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": TABLE.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "spaces round cells": each_line(SEMICOLONS, lambda line: f" {line.replace(';', ' ; ')} "),
    "letter case": CLEAN.replace("mouse", "MOUSE"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n\n"),
    "empty rows": CLEAN.replace("\n7,", "\n,,,\n7,") + ",,,\n,,,\n",
    "title": "Liver study, 2026\n\n" + CLEAN,
    "padded title": "Liver study;;;\n;;;\n" + SEMICOLONS,
    "trailing separators": each_line(CLEAN, lambda line: line + ",,"),
    "empty first column": each_line(CLEAN, lambda line: "," + line),
    "pandas' index": TABLE.reset_index().to_csv(),
    "pandas' shuffled index": TABLE.reset_index()[::-1].to_csv(),
    "R's row numbers": TABLE.reset_index().set_axis([*"1234"]).to_csv(quoting=2),
    "R's row names": TABLE.rename_axis(None).to_csv(quoting=2),
    "R's short header": TABLE.to_csv(sep="\t", index_label=False),
    "minus sign": CLEAN.replace("-20", "\u221220"),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    corpus = read(SAME_AS_CLEAN[form], "view.txt", id="mouse")
    assert len(corpus) == 4
    assert corpus.views["x"].columns == tuple(TABLE.columns)
    assert_holds(corpus, x=TABLE)


@pytest.mark.parametrize(
    "text",
    [
        NUMBERS.to_csv(index=False),
        NUMBERS.to_csv(),
        NUMBERS.to_csv(index=False, header=False),
        NUMBERS.to_csv(index=False, header=False, sep=";", decimal=","),
        NUMBERS.to_csv(index=False, header=False, sep=" ", decimal=","),
        NUMBERS.set_axis(range(3), axis=1).to_csv(),
        NUMBERS.set_axis(range(3), axis=1).to_csv(index=False),
        "Results\n" + NUMBERS.to_csv(index=False, header=False),
        "Results,,\n,,\n" + NUMBERS.to_csv(index=False, header=False),
        "# a b c\n" + NUMBERS.to_csv(index=False, header=False, sep=" "),
        NUMBERS.to_csv(index=False).replace("\n-20", "\n,,\n-20") + ",,\n",
    ],
)
def test_a_file_without_ids_keeps_every_row_and_no_other(read, text):
    corpus = read(text, "view.txt")
    assert len(corpus) == 4
    assert_holds(corpus, x=NUMBERS)


def test_gzip_and_long_files_read_the_same(read, monkeypatch):
    monkeypatch.setattr(table_module, "BATCH_BYTES", 2000)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=[*"abc"])
    text = table.to_csv(index=False)
    assert_holds(read(gzip.compress(text.encode()), "view.csv.gz"), x=table)
    with pytest.raises(InputError, match="line 503, column 'b': 'x' is not a number"):
        read(text + "\n1,x,3\n")


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (
            CLEAN.encode("cp1252"),
            "line 1 is not utf-8 text; give --encoding",
            {"encoding": "cp1252"},
        ),
        (CLEAN.encode("mac-roman"), "--encoding", {"encoding": "macintosh"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16le"}),
        ("By,whom,and,when\n" + CLEAN, "line [12]", {"header": 2}),
    ],
)
def test_an_option_settles_what_the_file_cannot(read, content, message, option):
    with pytest.raises(InputError, match=message):
        read(content, id="0")
    assert_holds(read(content, id="0", **option), x=TABLE)


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_a_comma_that_could_group_thousands_is_asked_about(read, decimal, value):
    text = "a;b\n1,234;5\n6;7\n"
    with pytest.raises(InputError, match=r"line 2: '1,234' could be .* --decimal"):
        read(text)
    assert contents(read(text, decimal=decimal))["x"].loc[0, "a"] == value


@pytest.mark.parametrize("first", ["400,410,420", "0.5,x,1.5", "22223,5518,9", "1.5,2.5,3.5"])
def test_a_first_line_that_could_be_either_is_asked_about(read, first):
    text = f"{first}\n0.1,0.7,0.3\n0.9,0.2,0.4\n"
    with pytest.raises(InputError, match="line 1 could be column names or values; give --header 1"):
        read(text)
    assert read(text, header=1).views["x"].columns == tuple(first.split(","))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,site\nm1,1,north\nm2,2,north\n", "line 2, column 'site' holds text .* --label"),
        (
            "id,a\nm1,1\n\nm2,2\nm1,3\n",
            "line 5, column 'id': the id 'm1' is repeated from .* line 2",
        ),
        ("id,a\nm1,1\n,2\n", "line 3, column 'id': the id is empty"),
        ("id,a\n1.23457E+18,1\n5,2\n", "line 2, column 'id': .* lost digits"),
        ("id,a,b\nm1,1,2\nm2,1\nm3,1,2\nm4,1,2\n", "line 3, column 2: this row has 2 cells"),
        ("id,a,b\nm1,1,2\nm2,1,2,3\nm3,1,2\nm4,1,2\n", "line 3, column 3: this row has 4 cells"),
        ("id,a,b\nm1,1,2\nm2,1,NA\n", "line 3, column 'b' is empty; give --missing"),
        ("id,a,b\nm1,1,2\nm2,?,3\n", "line 3, column 'a' is empty"),
        ("id,a,b\nm1,1,\nm2,2,3\n", "line 2, column 'b' is empty"),
        ("id,a,b\nm1,1,2\nm2,Inf,3\n", "line 3, column 'a' is infinite"),
        ("id;a;b\nm1;1,5;2\nm2;2.5;3\n", "line 3, column 'a': '2.5' is not a number.*--decimal"),
        ("id,a,b\nm1,1,2\nm2,1_0,3\n", "'1_0' is not a number"),
        ('id,a\nm1,1\nm2,2\n"m3,3\nm4,4\n', "line 4: .* check its quotes"),
        ("id,a,b\nm1,1,2\nm2,3,4\nm3,5,6\nm4,7,8\nSumme,16,20\n,,\n", "line 6 is the sum"),
        ("name,a\nm1,1\n", "has no id column 'id'"),
        (",a\n0,1.5\n1,2.5\n", "no id column 'id'.*--id 0 takes its unnamed row numbers"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_column(read, text, message):
    with pytest.raises(InputError, match=rf"view\.csv.*{message}"):
        read(text, id="id")


@pytest.mark.parametrize("name", ["id", "ID", "sample_id", "mouseId"])
def test_numeric_ids_never_pass_for_a_measurement(read, name):
    text = f"{name},a\n11,0.5\n12,0.7\n"
    with pytest.raises(InputError, match=f"give --id '{name}'"):
        read(text)
    assert read(text, by_position=True).views["x"].width == 2


GAPPY = "id,a,b\nm1,1,2\nm2,NA,4\nm3,,?\nm4,3,9\n"


def test_empty_cells_can_mean_an_absent_view(read):
    assert list(contents(read(GAPPY, id="id", missing="absent"))["x"].index) == ["m1", "m4"]


@pytest.mark.parametrize(("missing", "value"), [("mean", 2), ("0", 0), (-1.5, -1.5)])
def test_empty_cells_can_be_filled_but_an_empty_row_stays_absent(read, missing, value):
    with pytest.warns(MvdistWarning, match="filled 1 empty cells"):
        corpus = read(GAPPY, id="id", missing=missing)
    assert_holds(corpus, x=pd.DataFrame([[1, 2], [value, 4], [3, 9]], ["m1", "m2", "m4"]))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["9007199254740993", "9223372036854775807"], [2**53 + 1, 2**63 - 1]),
        (["9223372036854775808", "9999999999999999999"], None),
        (["007", "7"], None),
        (["7.0", "8.0"], [7, 8]),
    ],
)
def test_ids_survive(read, ids, expected):
    corpus = read("id,a\n" + "".join(f"{row_id},1.5\n" for row_id in ids), id="id")
    assert list(contents(corpus)["x"].index) == (expected or ids)


@pytest.mark.parametrize(
    ("select", "columns"),
    [
        ("#d,größe", ["d", "größe"]),
        ("#B C:d", ["b c", "d"]),
        ("#1:3", ["größe", "b c"]),
        ("#2:", ["b c", "d"]),
        ("#g*,3", ["größe", "d"]),
    ],
)
def test_a_selector_picks_columns(read, select, columns):
    assert_holds(read(CLEAN, select=select, id="mouse"), x=TABLE[columns])


def test_a_wrong_selector_suggests_the_right_one(read):
    with pytest.raises(InputError, match="no column 'gröse'; did you mean 'größe'"):
        read(CLEAN, select="#gröse")


@pytest.mark.slow
def test_wide_files_are_read_and_those_past_the_limits_are_refused(read):
    values = np.arange(300_000).reshape(3, -1) / 4
    names = ",".join(f"g{column}" for column in range(100_000))
    text = "\n".join([names, *(",".join(map(str, row)) for row in values)])
    assert_array_equal(contents(read(text))["x"], values)
    with pytest.raises(InputError, match="1,000,001 columns, and the limit is 1,000,000"):
        read("1," * 1_000_000 + "1\n")
    with pytest.raises(InputError, match="line 1 is over 32,000,000 characters"):
        read("1" * 32_000_001)


def test_a_workbook_reads_like_its_csv(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="Genes", startrow=2, startcol=1)
        book.sheets["Genes"]["A1"] = "Liver study"
        book.book.create_sheet("Empty")
    assert_holds(open_files({"x": path}, id="Mouse"), x=TABLE)

    book = openpyxl.load_workbook(path)
    for row in (["mouse", "a"], [1234567890123456789, 1.5]):
        book["Empty"].append(row)
    book["Genes"]["D5"] = None
    book.save(path)
    assert_holds(open_files({"x": f"{path}#genes#d"}, id="mouse"), x=TABLE[["d"]])
    for select, message in [
        ("", "sheets 'Genes', 'Empty'; pick one"),
        ("#Genes", "#Genes, row 5, column 'b c' is empty"),
        ("#Empty", "lost digits"),
    ]:
        with pytest.raises(InputError, match=message):
            open_files({"x": f"{path}{select}"}, id="mouse")


@pytest.mark.slow
def test_raw_mfeat_and_usps(shared):
    files = {
        name: shared / f"data/mfeat/mfeat-{name}"
        for name in ("fac", "fou", "kar", "mor", "pix", "zer")
    }
    stored = contents(open_files(files))
    for name, path in files.items():
        assert_array_equal(stored[name], np.loadtxt(path))
    usps = shared / "data/usps/zip.test.gz"
    stored, table = (
        contents(open_files({"a": f"{usps}#1:129", "b": f"{usps}#129:"}, label=0)),
        np.loadtxt(usps),
    )
    assert_array_equal(np.hstack([stored["a"], stored["b"]]), table[:, 1:])
    assert list(stored["labels"].values()) == table[:, 0].tolist()


def test_raw_russett_and_nutrimouse(shared):
    path = shared / "data/russett/russett.csv"
    table = pd.read_csv(path, index_col="country")
    corpus = open_files({"a": f"{path}#gini:rent", "b": f"{path}#gnpr,labo"}, id="country")
    assert_holds(corpus, a=table[["gini", "farm", "rent"]], b=table[["gnpr", "labo"]])
    mice = {
        name: shared / f"data/nutrimouse/{name}.csv"
        for name in ("gene", "lipid", "diet", "genotype")
    }
    tables = {name: pd.read_csv(file) for name, file in mice.items()}
    corpus = open_files([mice["gene"], mice["lipid"]], label=mice["diet"], group=mice["genotype"])
    assert_holds(corpus, view0=tables["gene"], view1=tables["lipid"])
    assert contents(corpus)["labels"] == tables["diet"].iloc[:, 0].to_dict()
    assert contents(corpus)["groups"] == tables["genotype"].iloc[:, 0].to_dict()


@pytest.mark.slow
def test_raw_internet_ads(shared):
    path = shared / "data/internet_ads/ad.data.gz"
    views = {"geometry": f"{path}#0:4", "url": f"{path}#4:461"}
    with pytest.raises(InputError, match=r"ad\.data\.gz, line 11, column 0 is empty"):
        open_files(views, label=1558)
    stored = contents(open_files(views, label=1558, missing="absent"))
    assert (len(stored["geometry"]), stored["url"].shape) == (3279 - 920, (3279, 457))
    assert pd.Series(stored["labels"]).value_counts().to_dict() == {"nonad.": 2820, "ad.": 459}


@pytest.mark.parametrize(
    "text", ["land,2019,2020\nx,5,9\ny,7,3\n", "0,1\n5,9\n7,3\n", ",71,5\n0,1,9\n1,7,4\n"]
)
def test_numeric_names_over_counts_are_asked_about(read, text):
    with pytest.raises(InputError, match="give --header 1"):
        read(text, id="0")


@pytest.mark.parametrize(("header", "options"), [("weight\n", {}), ("", {"decimal": ","})])
def test_one_column_with_decimal_commas_is_not_split(read, header, options):
    corpus = read(f"{header}61,5\n72,25\n80\n61,75\n", **options)
    assert_holds(corpus, x=pd.DataFrame([61.5, 72.25, 80, 61.75]))


@pytest.mark.parametrize(
    "text", ["a\tb\n1.234\t950\n12.500\t1.020\n", "a;b\n" + "1;7\n" * 300 + "1,125;2,375\n"]
)
def test_a_mark_in_doubt_is_asked_about_wherever_it_comes(read, monkeypatch, text):
    monkeypatch.setattr(table_module, "BATCH_BYTES", 2000)
    with pytest.raises(InputError, match="could be a fraction"):
        read(text)


def test_a_short_first_row_is_not_a_title(read):
    with pytest.raises(InputError, match="line 1, column 2: this row has 2 cells"):
        read("m1,0.5\nm2,1.5,2.7,3.5\nm3,1.5,0.1,3.5\nm4,0.3,2.5,1.1\n", id="0")


def test_numpy_and_r_may_spell_whole_numbers_with_exponents(read, tmp_path):
    np.savetxt(tmp_path / "saved.txt", [[1e5, 0.5, 3], [7, 0.25, 0]], header="id x y")
    corpus = open_files({"x": tmp_path / "saved.txt"}, id="id", label="y")
    assert contents(corpus)["labels"] == {100_000: 3, 7: 0}
    corpus = read("id,a,b\n1e+05,TRUE,0.5\n7,False,0.1\n", id="id")
    assert_holds(corpus, x=pd.DataFrame([[1, 0.5], [0, 0.1]], [100_000, 7]))


def test_a_real_last_row_is_not_taken_for_totals(read):
    assert len(read("a,b,c\n3,0,0\n0,5,0\n0,0,0\n0,0,0\n3,5,0\n")) == 5
    with pytest.raises(InputError, match="line 6 is the sum"):
        read("a,b,c\n1,2,.4\n3,4,.2\n5,6,.6\n7,8,.4\n16,20,.4\n")


def test_formulas_that_were_never_calculated_are_not_an_absent_view(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (["item", "a", "b"], ["p", 1, 2], ["q", None, None], ["r", 3, 5]):
        book.active.append(row)
    book.active["B3"].number_format = "0.00"
    book.save(path)
    assert list(contents(open_files({"x": path}, id="item"))["x"].index) == ["p", "r"]
    book.active["B3"] = book.active["C3"] = "=B2+1"
    book.save(path)
    with pytest.raises(InputError, match="formula without a saved result in B3"):
        open_files({"x": path}, id="item")
