"""Put a sample of rows back in the order of their corpus."""

import numpy as np
import pandas as pd

from mvdist.arrays import Positions
from mvdist.data.base import Corpus
from mvdist.data.block import Block


def corpus_order(rows: Block, corpus: Corpus) -> Positions:
    """Return the positions (rows,) that sort some rows as the corpus does. Only ids are read."""
    sampled = pd.Index(rows.ids)
    places = [sampled.get_indexer_for(block.ids) for block in corpus.local_blocks([])]
    return pd.unique(np.concatenate([found[found >= 0] for found in places]))
