"""The choice of mean removal, by a trial on a sample of the labelled rows.

A patch's own level is lighting in a face, but ink in a digit, so neither choice suits all images.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.methods.networks.histograms import Network
from mvdist.methods.networks.leave_one_out import held_out_loss
from mvdist.model.decider import class_codes
from mvdist.reductions.combined import OnLabelled
from mvdist.reductions.samples import Purpose, RowSample

TRIAL_ROWS = 200
_FILTER_ROWS = 64
# "image" fails badly under changing light, so it has to win clearly.
_MARGIN = 0.95
_PENALTY = 30


def sample_of(corpus: Corpus, n_rows: int, seed: int) -> Block:
    widths = {view: spec.width for view, spec in corpus.views.items()}
    sampler = RowSample(widths, n_rows, seed, corpus.row_bytes, Purpose.BATCHES)
    return reduce(corpus, list(widths), OnLabelled(sampler), "Sampling").rows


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
