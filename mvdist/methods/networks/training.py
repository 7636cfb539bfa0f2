"""The linear classifier of an image network, trained on a bounded batch of features at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.engine.passes import map_parts
from mvdist.linalg.covariance import Array
from mvdist.methods.networks.histograms import Network
from mvdist.methods.networks.labelled import row_ranks, rows_ranked
from mvdist.methods.networks.linear_svm import Batch, LinearSVMs, Trained
from mvdist.model.decider import class_codes


def train_classifier(
    corpus: Corpus, network: Network, classes: NDArray[Any], ranks: Keys, solver: LinearSVMs
) -> Trained:
    """`ranks` are the `row_ranks` of the rows to learn from. Each batch takes a pass."""
    ranks = np.unique(ranks)

    def read(places: NDArray[np.intp]) -> Batch:
        work = _Encode(network, classes, solver.seed, ranks[places])
        parts = map_parts(corpus, list(network.banks), work, "Encoding")
        rows, codes, found = zip(*(piece for part in parts for piece in part), strict=True)
        places = np.searchsorted(ranks, np.concatenate(found))
        return Batch(sparse.vstack(rows, format="csr"), np.concatenate(codes), places)

    return solver.train(read, len(ranks))


@dataclass(frozen=True)
class _Encode:
    network: Network
    classes: NDArray[Any]
    seed: int
    wanted: Keys

    def __call__(self, first_row: int, blocks: Iterator[Block]) -> list[tuple[Any, Any, Keys]]:
        network, seed = self.network, self.seed
        return [
            (network.features(rows), class_codes(self.classes, rows), row_ranks(rows, seed))
            for block in blocks
            for rows in rows_ranked(block, self.wanted, seed).slices(network.slice_rows)
        ]


def decide(network: Network, coefficients: NDArray[np.float32], block: Block) -> Array:
    """(rows, classes), and NaN for a row that lacks a view."""
    decisions = np.full((len(block), len(coefficients)), np.nan)
    if block.values.keys() < network.banks.keys():
        return decisions
    if products := [rows @ coefficients.T for rows in network.in_slices(block.complete())]:
        decisions[block.is_complete()] = np.concatenate(products)
    return decisions
