"""Prototypes of the covariance pass and of the search on rounded numbers, for low_precision.py.

numkong multiplies bfloat16 and int8. ONNX Runtime multiplies unsigned by signed bytes, but without
VNNI it adds pairs of products in 16 bits, so the signed side may use only 7.
"""

from functools import cache

import numkong
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from mvdist.compute import neighbours

LARGEST_8_BIT, LARGEST_7_BIT = 127, 63
# Rows that are transposed in the cache, and columns of each strip of a triangle.
TRANSPOSED_ROWS, STRIP_COLUMNS = 256, 192


@cache
def _session():
    types = {"left": TensorProto.UINT8, "right": TensorProto.INT8, "product": TensorProto.INT32}
    *inputs, output = (helper.make_tensor_value_info(*pair, [None] * 2) for pair in types.items())
    node = helper.make_node("MatMulInteger", ["left", "right", "zero"], ["product"])
    zero = helper.make_tensor("zero", TensorProto.UINT8, [], [128])
    graph = helper.make_graph([node], "product", inputs, [output], [zero])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def unsigned(values):
    """Signed bytes plus 128."""
    return values.view(np.uint8) ^ np.uint8(128)


def byte_product(left, right):
    """`(left - 128) @ right` in int32, for unsigned bytes and signed ones of 7 bits."""
    return _session().run(None, {"left": left, "right": right})[0]


def to_int8(values):
    return numkong.astype(values, "int8", out=np.empty(values.shape, np.int8))


def bfloat16_columns(matrix):
    """The transpose in bfloat16, and each column's unit."""
    columns = np.empty(matrix.shape[::-1], np.float32)
    for start in range(0, len(matrix), TRANSPOSED_ROWS):
        columns[:, start : start + TRANSPOSED_ROWS] = matrix[start : start + TRANSPOSED_ROWS].T
    return numkong.astype(columns, "bfloat16"), np.ones(len(columns))


def int8_columns(matrix, largest=LARGEST_8_BIT):
    """The transpose in whole numbers up to `largest`, and each column's unit."""
    reach = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    units = np.where(reach > 0, reach, 1) / np.float32(largest)
    columns, factors = np.empty(matrix.shape[::-1], np.int8), 1 / units
    for start in range(0, len(matrix), TRANSPOSED_ROWS):
        rows = slice(start, start + TRANSPOSED_ROWS)
        columns[:, rows] = to_int8(matrix[rows] * factors).T
    return columns, units


def int7_columns(matrix):
    return int8_columns(matrix, LARGEST_7_BIT)


def numkong_triangle(columns):
    return np.asarray(numkong.dots_symmetric(columns))


def onnx_triangle(columns):
    """The upper triangle of `columns @ columns.T`, strip by strip, as there is no syrk."""
    left, upper = unsigned(columns), np.zeros((len(columns),) * 2, np.int32)
    for strip in np.array_split(np.arange(len(columns)), max(1, len(columns) // STRIP_COLUMNS)):
        start, stop = strip[0], strip[-1] + 1
        upper[:stop, start:stop] = byte_product(left[:stop], columns[start:stop].T.copy())
    return upper


# How to round a matrix, and how to multiply the result by its transpose.
GRAMS = {
    "bfloat16, numkong": (bfloat16_columns, numkong_triangle),
    "int8, numkong": (int8_columns, numkong_triangle),
    "7 bits, ONNX Runtime": (int7_columns, onnx_triangle),
}


def rounded_gram(kind, matrix):
    """`matrix.T @ matrix` from rounded values. The diagonal, where their bias lies, is not."""
    if matrix.dtype != np.float32:
        return matrix.T @ matrix
    to_columns, triangle = GRAMS[kind]
    columns, units = to_columns(matrix)
    upper = np.triu(triangle(columns), 1).astype(np.float32)
    upper *= np.outer(units, units)
    products = upper + upper.T
    np.fill_diagonal(products, np.einsum("ij,ij->j", matrix, matrix))
    return products


class ByteSearch(neighbours.ProductSearch):
    """Scores pairs in bytes. What the rounding could have hidden is ranked again in float64."""

    def __init__(self, queries, k, id_type):
        super().__init__(queries, k, id_type)
        self._units = np.abs(queries).max(axis=1) / LARGEST_8_BIT
        scaled = queries / self._units[:, None]
        rounded = to_int8(scaled)
        self._bytes = unsigned(rounded)
        self._lengths = np.linalg.norm(rounded.astype(np.float64), axis=1)
        self._moves = np.linalg.norm(scaled - rounded, axis=1)

    def _add_tile(self, rows, ids):
        unit = max(rows.max(), -rows.min()) / LARGEST_7_BIT
        scaled = np.multiply(rows, 1 / unit, dtype=np.float32)
        rounded = to_int8(scaled)
        length, move = (np.vecdot(part, part).max() ** 0.5 for part in (scaled, scaled - rounded))
        # By Cauchy and Schwarz, in the scores' whole units. The last term covers float32.
        errors = self._lengths * move + self._moves * length + 1e-6 * self._lengths * length
        floors = self.best.products[:, -1] / (self._units * unit) - errors
        columns, pairs = rounded.T.copy(), []
        for start in range(0, len(floors), neighbours._TILE_QUERIES):
            tile = slice(start, start + neighbours._TILE_QUERIES)
            scores = byte_product(self._bytes[tile], columns)
            queries, found = self._shortlist(scores, floors[tile], errors[tile])
            pairs.append((queries + start, found))
        queries, found = map(np.concatenate, zip(*pairs, strict=True))
        if len(found):
            self._admit(queries, found, rows=rows, ids=ids)

    def _shortlist(self, scores, floors, errors):
        """As in mvdist, but the scores are compared as whole numbers."""
        hopeful = np.flatnonzero(scores.max(axis=1) >= floors)
        scores, floors = scores[hopeful], floors[hopeful]
        if np.isinf(floors).any():
            floors = neighbours._bound_on_kth(scores, self._k) - 2 * errors[hopeful]
        queries, found = neighbours._pairs(scores >= np.floor(floors).astype(np.int32)[:, None])
        return hopeful[queries], found
