"""Whether rows were in a model's training set."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.methods.base import Estimator
from mvdist.reductions.combined import After
from mvdist.reductions.fingerprints import WHOLE, Recognising, share_seen


@dataclass(frozen=True)
class Recognition:
    """A reduction over `views`, whose summary `share` reads."""

    reduction: After
    views: list[str]
    n_rows: int
    # Rows with fewer digits than the training rows cannot be recognised.
    is_rounded: bool

    @classmethod
    def of(cls, model: Estimator, corpus: Corpus) -> "Recognition":
        fitted = {view: spec for view, spec in model.views_.items() if view in corpus.views}
        names = [*fitted, WHOLE] if len(fitted) == len(model.views_) else fitted
        known = getattr(model, "fingerprints_", {})
        recognising = Recognising({name: known[name] for name in names if name in known})
        forms, is_rounded = {}, False
        for view, spec in fitted.items():
            given, trained = np.dtype(corpus.views[view].dtype), np.dtype(spec.dtype)
            floats = given.kind == trained.kind == "f"
            is_rounded |= floats and given.itemsize < trained.itemsize
            narrower = trained if floats and trained.itemsize < given.itemsize else None
            forms[view] = spec.order_of(corpus.views[view], view), narrower
        return cls(
            After(recognising, partial(_as_fitted, forms)), [*fitted], len(corpus), is_rounded
        )

    def share(self, counts: NDArray[np.int64]) -> float | None:
        share = share_seen(counts, self.n_rows)
        return None if self.is_rounded and not share else share


def seen_note(share: float | None) -> str | None:
    if share is None:
        return "The model cannot tell whether these rows were in its training set."
    if not share:
        return None
    amount = (
        "These rows" if share == 1 else f"About {min(max(share, 0.01), 0.99):.0%} of these rows"
    )
    return f"{amount} were in the training set, so the figures flatter the model."


def _as_fitted(forms: dict[str, tuple[Any, Any]], block: Block) -> Block:
    values, digests = {}, {}
    for view, (order, dtype) in forms.items():
        values[view] = block.values[view] if order is None else block.values[view][:, order]
        if dtype is not None:
            with np.errstate(over="ignore"):
                values[view] = values[view].astype(dtype)
        if values[view] is block.values[view]:
            digests[view] = block.digest(view)
    present = {view: block.present[view] for view in forms}
    rows = Block(block.ids, values, present, digests=digests)
    return replace(rows, digests={view: rows.digest(view) for view in forms})
