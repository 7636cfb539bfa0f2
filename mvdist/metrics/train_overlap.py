"""Whether rows were in a model's training set."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.metrics.independent_rows import glancing, names_items
from mvdist.model.estimator import Estimator
from mvdist.reductions.combined import After, Together
from mvdist.reductions.fingerprints import GROUPS, IDS, WHOLE, Recognising, in_float32

# Among fewer rows, finding none of the training rows says little.
_FEWEST_CHECKED = 10
# The share of the rows that may repeat training rows in one view alone, as stock phrases do.
_STOCK = 0.1


@dataclass(frozen=True)
class Recognition:
    """A reduction over `views`, whose summary the methods read. It has a glance at the `rows`."""

    reduction: After
    views: list[str]
    n_rows: int

    @classmethod
    def of(cls, model: Estimator, corpus: Corpus) -> "Recognition":
        fitted = {view: spec for view, spec in model.views_.items() if view in corpus.views}
        names = [*fitted, GROUPS] + [WHOLE] * (len(fitted) == len(model.views_))
        # Image files decode to the same pixels every time, and their names often start afresh.
        names += [IDS] * (not any(getattr(spec, "recipe", None) for spec in fitted.values()))
        known = getattr(model, "fingerprints_", {})
        recognising = Recognising({name: known[name] for name in names if name in known})
        orders = {view: spec.order_of(corpus.views[view], view) for view, spec in fitted.items()}
        both = Together({"found": recognising, "rows": glancing(corpus)})
        return cls(After(both, partial(_as_fitted, orders)), list(fitted), len(corpus))

    def share(self, summary: dict[str, Any]) -> float | None:
        """Of the rows that were in the training set; None if that cannot be told."""
        rows, shares = summary["rows"].rows, self._shares(summary)
        of_values = [shares[name] for name in (*self.views, WHOLE) if name in shares]
        if not of_values:
            return None
        # A coarse view repeats by chance, but one that names items gives them away by itself.
        telling = [view for view in self.views if view in shares and names_items(rows, view)]
        items = [shares[view] for view in telling if shares[view] > _STOCK + _filler(rows, view)]
        share = max([min(of_values), *items])
        coarse = not telling and len(np.unique(rows.content_keys())) < len(rows) / 2
        # Known ids with other values may be the training rows, rounded or rescaled.
        return None if (coarse if share else shares.get(IDS)) else share

    def related(self, summary: dict[str, Any]) -> float | None:
        """The same for the rows' groups."""
        return self._shares(summary).get(GROUPS)

    def _shares(self, summary: dict[str, Any]) -> dict[str, float]:
        enough = max(1, min(_FEWEST_CHECKED, self.n_rows))
        counts = summary["found"].items()
        return {name: float(hits / n) for name, (n, hits) in counts if hits or n >= enough}


def require_groups(model: Any, corpus: Corpus) -> None:
    if len(getattr(model, "fingerprints_", {}).get(GROUPS, ())) and not corpus.has_groups:
        raise InputError(
            "the model was fitted with groups, so these rows need theirs too, or relatives would "
            "pass for independent rows; give groups= (--group)"
        )


def seen_note(share: float | None, related: float | None) -> str | None:
    if share:
        return f"{_amount(share)} were in the training set, so the figures flatter the model."
    if related:
        return (
            f"{_amount(related)} have relatives in the training set, which can flatter the model."
        )
    if share is None:
        return "The model cannot tell whether these rows were in its training set."
    return None


def _amount(share: float) -> str:
    return "These rows" if share == 1 else f"About {min(max(share, 0.01), 0.99):.0%} of these rows"


def _filler(rows: Block, view: str) -> float:
    """The share of the view's commonest row, such as that of an empty document."""
    counts = np.unique(rows.digest(view)[rows.present[view]], return_counts=True)[1]
    return float(counts.max() / counts.sum())


def _as_fitted(orders: dict[str, Any], block: Block) -> Block:
    values = {v: block.values[v] if o is None else block.values[v][:, o] for v, o in orders.items()}
    digests = {v: own for v, own in block.digests.items() if v in orders and orders[v] is None}
    present = {view: block.present[view] for view in orders}
    return in_float32(replace(block, values=values, present=present, digests=digests))
