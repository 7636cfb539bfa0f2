"""Find the components that rest on cells with a code for a missing value, such as -999."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from mvdist.arrays import Matrix
from mvdist.data.block import Block
from mvdist.data.missing_codes import find_code, without_codes
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.features.filling import mean_filled
from mvdist.model.embedding import Embedding
from mvdist.model.review.cautions import Caution
from mvdist.model.review.heavy_rows import ScorePair

# The codes carry a component if they give this share of the variance of one of its scores.
_CARRIED = 0.5


def rests_on_codes(
    fitted: Embedding, pairs: Sequence[ScorePair], sample: RowsInMemory, scored: Block
) -> dict[int, Caution]:
    """Return, by position, a caution for each of these components that coded cells carry.

    Tables and files with such codes are refused, but bare arrays are taken as they are. The
    `sample`, whose scores `scored` has, is scored again with column means in those cells.
    """
    rows, filled, codes = sample.block, {}, {}
    for view in {view for pair in pairs for view in pair.views}:
        filled[view], codes[view] = _without_any_code(rows.values[view])
    if not any(codes.values()):
        return {}
    mended = replace(rows, values=rows.values | filled, digests={})
    rescored, cautions = fitted.scorer(sample).scored(mended), {}
    for pair in pairs:
        before, after = (pair.of(block)[pair.has_both(scored)] for block in (scored, rescored))
        with np.errstate(all="ignore"):
            shares = np.nan_to_num((before - after).var(axis=0) / before.var(axis=0))
        if carried := list(compress(pair.views, shares >= _CARRIED)):
            names = tuple(sorted({code for view in carried for code in codes[view]}))
            strength = min(float(shares.max()), 1.0)
            cautions[pair.component] = Caution(
                pair.component + 1, "codes", pair.views, names, strength
            )
    return cautions


def _without_any_code(values: Matrix) -> tuple[Matrix, list[float]]:
    """Return (rows, columns) with column means in place of any codes, and those codes."""
    codes = []
    while code := find_code(values, ()):
        codes.append(float(code.text))
        values = without_codes(values, [code.value])
    return mean_filled(values) if codes else values, codes
