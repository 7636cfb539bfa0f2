"""The choice of mean removal, by a trial on a sample of the labelled rows.

A patch's own level is lighting in a face, but ink in a digit, so neither choice suits all images.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.base import Corpus
from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys
from mvdist.engine.passes import map_parts
from mvdist.errors import InputError
from mvdist.methods.networks.histograms import Network
from mvdist.methods.networks.labelled import row_ranks, rows_ranked
from mvdist.methods.networks.leave_one_out import held_out_loss
from mvdist.model.decisions import class_codes

TRIAL_ROWS = 200
_FILTER_ROWS = 64
# "image" fails badly under changing light, so it has to win clearly.
_MARGIN = 0.95
_PENALTY = 30


def sample_of(corpus: Corpus, ranks: Keys, seed: int) -> Block:
    parts = map_parts(corpus, list(corpus.views), partial(_picked, ranks, seed), "Sampling")
    rows = concatenate([block for part in parts for block in part])
    return rows.take(np.argsort(row_ranks(rows, seed)))


def better_mean_removal(
    sample: Block, classes: NDArray[Any], network_for: Callable[[str, Block], Network]
) -> str:
    losses = {}
    for choice in ("patch", "image"):
        try:
            network = network_for(choice, sample.take(slice(_FILTER_ROWS)))
        except InputError:
            # The sample is too plain for so many filters. If all the rows are, the fit says so.
            return "patch"
        features = sparse.vstack(list(network.in_slices(sample)), format="csr")
        losses[choice] = held_out_loss(features, class_codes(classes, sample), _PENALTY)
    return "image" if losses["image"] < _MARGIN * losses["patch"] else "patch"


def _picked(ranks: Keys, seed: int, first_row: int, blocks: Iterator[Block]) -> list[Block]:
    return [rows_ranked(block, ranks, seed) for block in blocks]
