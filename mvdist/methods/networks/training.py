"""Training an image network's linear classifier, on a bounded batch of features at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Codes, Matrix, Positions
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, scramble
from mvdist.engine.runner import PassRunner
from mvdist.methods.networks.histograms import Network
from mvdist.methods.networks.linear_svm import Batch, LinearSVMs, TrainedSVMs
from mvdist.reductions.classes import class_codes
from mvdist.reductions.samples import Purpose, id_ranks


def train_classifier(
    passes: PassRunner, network: Network, classes: NDArray[Any], ranks: Keys, solver: LinearSVMs
) -> TrainedSVMs:
    """Train the solver on the features of the rows with these `LabelledRows.ranks`.

    The workers encode each batch in one pass.
    """
    ranks = np.unique(ranks)

    def read(places: Positions) -> Batch:
        encode = _Encode(network, classes, solver.seed, ranks[places])
        slices = [part for parts in passes.map_blocks(encode, "Encoding") for part in parts]
        features, *columns = zip(*slices, strict=True)
        codes, found_ranks, keys = map(np.concatenate, columns)
        rows = sparse.vstack(features, format="csr")
        return Batch(rows, codes, np.searchsorted(ranks, found_ranks), scramble(keys, solver.seed))

    return solver.train(read, len(ranks))


@dataclass(frozen=True)
class _Encode:
    """Gives the features, class codes, ranks and fold keys of the rows whose ranks are `wanted`."""

    network: Network
    classes: NDArray[Any]
    seed: int
    wanted: Keys

    def __call__(self, block: Block) -> list[tuple[Matrix, Codes, Keys, Keys]]:
        block = block.take(np.isin(self._ranks(block), self.wanted) & block.is_complete())
        return [
            (
                self.network.features(rows),
                class_codes(self.classes, rows),
                self._ranks(rows),
                rows.fold_keys(),
            )
            for rows in block.slices(self.network.slice_rows)
        ]

    def _ranks(self, block: Block) -> Keys:
        return id_ranks(block.ids, self.seed, Purpose.BATCHES)
