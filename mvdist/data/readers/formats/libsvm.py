"""libsvm and SVMlight text: on each line a label, and then index:value pairs."""

import re
from contextlib import ExitStack

import pandas as pd
from scipy import sparse

from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.selectors import find_column
from mvdist.data.readers.table import MAX_ARRAY_COLUMNS, Batch, Table, check_width
from mvdist.errors import InputError
from mvdist.storage.location import Location

_START = re.compile(r"[-+]?[0-9][-+.,0-9eE]*(\s+qid:[0-9]+)?\s+[0-9]+:[-+.0-9eE]+(\s|$)")


def is_libsvm(head: list[str]) -> bool:
    """Whether all these lines that have more than a label start as libsvm's do."""
    lines = [line for line in head if len(line.partition("#")[0].split(maxsplit=1)) > 1]
    return bool(lines) and all(_START.match(line.lstrip()) for line in lines)


def read_libsvm(file: Location, request: Request, stack: ExitStack) -> Table:
    """Read a libsvm file as sparse rows with labels.

    Column i holds index i, from 0 whether the file uses 0 or not, so that all files agree.
    The file does not say how many columns there are. FILE#N does, or else the corpus or model.
    """
    from sklearn.datasets import load_svmlight_file

    stream = stack.enter_context(open_bytes(file))
    matrix, labels, queries = load_svmlight_file(stream, zero_based=True, query_id=True)
    width = request.expected.width if request.expected else matrix.shape[1]
    if request.selectors:
        if not re.fullmatch("[0-9]{1,9}", "#".join(request.selectors)):
            raise InputError(f"{file} is libsvm text, for which # takes only the largest index")
        width = int(request.selectors[0]) + 1
    check_width(str(file), width, MAX_ARRAY_COLUMNS)
    if matrix.shape[1] > width:
        raise InputError(
            f"{file} has the index {matrix.shape[1] - 1:,}, but the view's largest is {width - 1:,}"
        )
    values = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (len(labels), width))
    columns = {"label": labels} | ({"qid": queries} if len(queries) == len(labels) else {})
    found = {role: find_column(list(columns), name) for role, name in request.roles.items()}
    side = {
        role: pd.Series(list(columns.values())[at]) for role, at in found.items() if at is not None
    }
    if not request.wants_values:
        values, side = values[:, :0], {"label": pd.Series(labels)} | side
    return Table(
        str(file),
        "row",
        None,
        range(values.shape[1]),
        [Batch(values, range(1, len(labels) + 1), side)],
        id_column=repr(request.id) if "id" in side else None,
        items="rows",
    )
