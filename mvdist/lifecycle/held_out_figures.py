"""A retrained model's held-out correlations are those of the rows that retraining held out."""

from itertools import combinations

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.lifecycle.gate.comparison import held_out_correlations
from mvdist.model.embedding import Embedding
from mvdist.model.review.held_out import HeldOut
from mvdist.model.shared_space import SharedSpace

# With fewer, cross-validation on all the rows says more.
FEWEST_HELD_OUT = 50


def with_held_out_figures(model: SharedSpace, corpus: Corpus, rows: Block) -> Embedding:
    """Return the model's embedding with its correlations on these held-out `rows` of the corpus."""
    fitted = model.fitted_
    is_validated = fitted.cv_correlations is not None
    if not fitted.n_components or (is_validated and len(rows) < FEWEST_HELD_OUT):
        return fitted
    scorer, labels = fitted.scorer(corpus), rows.labels if model.tags.needs_labels else None
    pairs = list(combinations(fitted.maps, 2))
    by_pair = np.full((len(pairs), fitted.n_components), np.nan)
    for of_pair, pair in zip(by_pair, pairs, strict=True):
        needed = scorer if fitted.is_joint else scorer.only(pair)
        if (
            found := held_out_correlations(needed, rows, labels, fitted.is_joint, pair)
        ) is not None:
            of_pair[:] = found
    if np.isnan(by_pair).all():
        return fitted
    basis = f"The held-out correlations are of {len(rows):,} rows that retraining held out."
    is_linked = [pair in model.linked_pairs_ for pair in pairs]
    return fitted.with_details(held_out=HeldOut.of_pairs(basis, by_pair, is_linked))
