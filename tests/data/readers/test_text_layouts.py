"""Comments, units, word vectors, vectors in a cell, JSON Lines and libsvm text."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from mvdist import InputError, MvdistWarning, open_files
from tests.support.assertions import assert_holds, contents

VALUES = np.random.default_rng(0).normal(size=(30, 4)).round(3)
TABLE = pd.DataFrame(VALUES, pd.Index([f"m{row}" for row in range(30)], name="key"), [*"abcd"])
TABS = TABLE.to_csv(sep="\t")


@pytest.fixture
def read(tmp_path):
    def read(content, name="view.txt", select="", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_files({"x": f"{tmp_path / name}{select}"}, **options)

    return read


COMMENTED = {
    "one line": "# made by a counter, version 2\n" + TABS,
    "more lines than the head": '##note="it, said; so\n' * 700 + TABS,
    "as wide as the table": "#a\tb\tc\td\te\n!count\t1\t1\t1\t1\n" + TABS,
    "marked header": "# an export\n#" + TABS,
    "closing line": "!begin\n" + TABS + "!end\n",
    "between the rows": TABLE.to_csv().replace("\nm7,", "\n% a, pause\n// more\nm7,"),
    "padded by a spreadsheet": "# above,,,,\n" + TABLE.to_csv() + "# below,,,,\n",
    "spaces": "# made by four words\n" + TABLE.to_csv(sep=" ") + "# the end\n",
    "sizes": "#1.2\n30\t4\n" + TABS,
}


@pytest.mark.parametrize("form", COMMENTED)
def test_comment_lines_are_passed_over(read, form):
    corpus = read(COMMENTED[form], id="key")
    assert corpus.views["x"].columns == tuple("abcd")
    assert_holds(corpus, x=TABLE)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("n_marked", [1, 3, 30])
def test_an_id_may_start_with_a_comment_sign(read, header, n_marked):
    table = TABLE.set_axis(["#" * (row < n_marked) + name for row, name in enumerate(TABLE.index)])
    assert_holds(read(table.rename_axis("tag").to_csv(header=header), id=0), x=table)


def test_a_row_of_spreadsheet_errors_is_no_comment(read):
    assert len(read("a,b\n1,2\n#N/A,#N/A\n3,4\n")) == 3
    with pytest.raises(InputError, match="give --na '#DIV/0!'"):
        read("a,b\n1,2\n#DIV/0!,#DIV/0!\n3,4\n")


@pytest.mark.parametrize("units", [",mg,mg,mg,mg", "-,m/s,kg,%,\u00b0C", "units,(days),[-],s,"])
def test_a_row_of_units_is_passed_over(read, units):
    text = TABLE.to_csv().replace("\n", f"\n{units}\n", 1)
    with pytest.warns(MvdistWarning, match="line 2, as units"):
        corpus = read(text, id="key")
    assert corpus.views["x"].columns == tuple("abcd")
    assert_holds(corpus, x=TABLE)


def test_other_lines_below_the_header_are_named_with_the_option_that_skips_them(read):
    text = TABLE.to_csv().replace("\n", "\nWho,Height,Weight,Length,Width\n", 1)
    with pytest.raises(InputError, match="--header 1-2 if this line is no data"):
        read(text, id="key")
    assert_holds(read(text, id="key", header="1-2"), x=TABLE)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("0,1,2,3,0", np.c_[VALUES + 100, np.arange(30) // 10]),
        ("0,0,1,2,3", np.arange(150).reshape(30, 5) ** 2 % 7),
        ("1041,1007,1033,1002", np.arange(120).reshape(30, 4) ** 2 % 11),
        ("402.5,391.2,655.9,512.3", VALUES),
        ("0.01,0.1,1,10", np.arange(120).reshape(30, 4) ** 2 % 11),
        ("0,1,2,0,1", np.arange(150).reshape(30, 5) ** 2 % 7 + 2),
    ],
)
def test_a_header_of_numbers_never_passes_for_a_row(read, header, rows):
    text = header + "\n" + pd.DataFrame(rows).to_csv(index=False, header=False)
    with pytest.raises(InputError, match="give --header 1"):
        read(text)
    assert_array_equal(contents(read(text, header=1))["x"], rows)


@pytest.mark.parametrize("counts", ["", "30 4\n"])
@pytest.mark.parametrize("separator", [" ", "\t"])
def test_words_may_hold_any_mark(read, counts, separator):
    words = ["the", ",", '"', "#", "1", '"open', "NA", "!", 'shut"', "%", "5,5", "it's", ";"]
    words += ["\u00a0", "the\u00a0"] * (separator == " ")
    table = TABLE.set_axis([*words, *TABLE.index[len(words) :]])
    lines = (separator.join(map(str, row)) for row in table.itertuples())
    assert_holds(read(counts + " \n".join(lines), id=0), x=table)


def test_word2vec_text_has_its_words_as_ids(read):
    text = '2 3\n"a" 1 2 3\na 4 5 6\n'
    assert_holds(read(text), x=pd.DataFrame([[1, 2, 3], [4, 5, 6]], ['"a"', "a"]))


def test_quotes_may_span_lines_but_not_rows(read):
    noted = TABLE.assign(note='two\nlines, "quoted"\tand 3')
    for separator in ",\t":
        assert_holds(read(noted.to_csv(sep=separator), select="#-note", id="key"), x=TABLE)
    with pytest.raises(InputError, match="line 5: a quote mark joins this row and the next 6"):
        read(TABLE.to_csv().replace("m3,", '"m3,').replace("m9,", 'm9",'), id="key")


WIDE = np.random.default_rng(1).normal(size=(30, 20)).round(3)
CELLS = {
    "list": lambda row: str(row.tolist()),
    "array over several lines": str,
    "repr": repr,
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "braces": lambda row: "{" + ",".join(map(str, row)) + "}",
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: ",".join(map(str, row)),
    "tensor": lambda row: f"tensor({row.tolist()}, dtype=torch.float64)",
}


@pytest.mark.parametrize("form", CELLS)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_vector_in_one_cell_reads_like_its_columns(read, form, separator):
    table = pd.DataFrame({"vector": [*map(CELLS[form], WIDE)]}, TABLE.index)
    expected = pd.DataFrame(WIDE, TABLE.index)
    assert_holds(read(table.to_csv(sep=separator), "view.csv", id="key"), x=expected)
    assert_holds(read(table.to_csv(sep=separator, header=False), "view.csv", id=0), x=expected)


@pytest.mark.parametrize("name", ["vector", 0])
def test_a_lone_column_of_vectors_is_read(read, name):
    text = pd.DataFrame({name: WIDE.tolist()}).to_csv(index=False)
    assert_array_equal(contents(read(text, "view.csv"))["x"], WIDE)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('p,"[1, 2]"\nq,"[3]"\n', "line 3, column 'v': the vector has 1 values"),
        ("p,[1. 2. ... 8. 9.]\nq,[1. 2. ... 8. 9.]\n", "cut short when they were saved"),
    ],
)
def test_faulty_vectors_are_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read("key,v\n" + rows, id="key")


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_json_lines_give_vectors_fields_and_exact_ids(read):
    records = [
        {"id": 2**62 + 1, "text": "a, b", "meta": {"class": "p"}, "v": [1, 2]},
        {"v": [0.5, 1e-7], "id": 2**62 + 2, "meta": {"class": "q"}},
        {"id": 5, "v": None},
    ]
    packed = gzip.compress(json_lines(records).encode())
    corpus = read(packed, "view.jsonl.gz", "#v", id="id", label="meta.class")
    assert_holds(corpus, x=pd.DataFrame([[1, 2], [0.5, 1e-7]], [2**62 + 1, 2**62 + 2]))
    assert contents(corpus)["labels"] == {2**62 + 1: "p", 2**62 + 2: "q"}
    flat = TABLE.reset_index().to_json(orient="records", lines=True)
    assert_holds(read(flat, "view.ndjson", id="key"), x=TABLE)
    assert_array_equal(contents(read(json_lines(WIDE.tolist()), "view.jsonl"))["x"], WIDE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": \n', "line 2, character"),
        ('{"a": 1.5}\n' * 300 + '{"a": 1, "b": 2}\n', "line 301 has the fields 'b'"),
        ('{"a": 1, "b": 2}\n{"a": 1}\n', "line 2, column 'b' is empty"),
    ],
)
def test_faults_in_json_lines_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "view.jsonl")


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_columns_are_its_indexes(read, tmp_path, zero_based):
    values, classes = np.where(VALUES > 0, VALUES, 0), np.arange(30) % 3
    dump_svmlight_file(values, classes, str(tmp_path / "a"), zero_based=zero_based, comment="note")
    corpus = open_files({"x": tmp_path / "a"}, label="label")
    assert corpus.views["x"].sparse
    assert_array_equal(contents(corpus)["x"].to_numpy()[:, -4:], values)
    assert list(contents(corpus)["labels"].values()) == classes.tolist()
    assert read("1 2:5\n", expected=corpus.views).views == corpus.views
    assert contents(read("1 2:5\n", select="#3"))["x"].to_numpy().tolist() == [[0, 0, 5, 0]]


@pytest.mark.parametrize("word", [".", "-", "None", "[not recorded]", "#NULL!"])
def test_another_word_for_an_empty_cell_can_be_named(read, word):
    table = TABLE.astype(object).assign(diet=[word, *["fish"] * 29])
    table.iloc[[0, 5], 0] = word
    with pytest.raises(InputError, match=r"give --na '.*' if it stands for an empty cell"):
        read(table.to_csv(), id="key", label="diet")
    corpus = read(table.to_csv(), id="key", label="diet", na=word, missing="absent")
    assert_holds(corpus, x=TABLE.drop(["m0", "m5"]))
    assert "m0" not in contents(corpus)["labels"]


def test_bytes_that_are_no_text_are_not_answered_with_an_encoding(read):
    with pytest.raises(InputError, match="neither text nor in a format") as raised:
        read(VALUES.astype("f4").tobytes() + bytes(16), "view.bin2")
    assert "--encoding" not in str(raised.value)


def test_a_header_of_numbers_that_cannot_be_a_row_is_taken(read):
    counts = pd.DataFrame(np.arange(300).reshape(30, 10) ** 2 % 13)
    assert_holds(read(counts.to_csv(index=False)), x=counts)
    coded = TABLE.rename_axis(None).set_axis([1041, 1007, 1033, 1002], axis=1)
    assert_holds(read(coded.to_csv()), x=coded)


@pytest.mark.parametrize(
    "form", ["tensor({}, device='cuda:0')", "DenseVector({})", "(4,[0,1,2,3],{})"]
)
def test_vectors_as_libraries_print_them(read, form):
    cells = [form.format(row) for row in VALUES.tolist()]
    assert_holds(read(pd.Series(cells, TABLE.index, name="v").to_csv(), id="key"), x=TABLE)


def test_a_sparse_vector_in_a_cell_has_zeros_elsewhere(read):
    text = 'key,v\na,"(4,[1],[0.5])"\nb,"(4,[0,3],[2.0,3.0])"\n'
    assert_holds(read(text, id="key"), x=pd.DataFrame([[0, 0.5, 0, 0], [2, 0, 0, 3]], ["a", "b"]))


def test_a_stray_nul_is_not_answered_with_an_encoding(read):
    with pytest.raises(InputError, match="line 2 has a NUL character"):
        read(TABS.replace("m0", "m\0"), id="key")


def test_a_word_may_have_spaces(read):
    table = TABLE.rename(index={"m7": ". . .", "m9": "at name"})
    assert_holds(
        read("\n".join(" ".join(map(str, row)) for row in table.itertuples()), id=0), x=table
    )


@pytest.mark.parametrize("orient", ["records", "columns", "values", "split", "index"])
def test_json_is_read_only_as_lines(read, orient):
    lines = TABLE.reset_index().to_json(orient="records", lines=True)
    assert_holds(read(lines, "x.json", id="key"), x=TABLE)
    with pytest.raises(InputError, match="reads only JSON Lines"):
        read(TABLE.to_json(orient=orient), "x.json")


def test_a_sample_with_marked_numbers_is_no_annotation(read):
    marked = TABLE.assign(c=[f"<0.{row}" for row in range(30)])
    with pytest.raises(InputError, match=r"column 'c': '<0\.0' is not a number"):
        read(marked.to_csv(), items="columns")
