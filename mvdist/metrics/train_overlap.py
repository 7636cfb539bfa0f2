"""How many of some rows, or of their groups, were in a model's training set."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.design.units import hash_sample, identifies_items
from mvdist.errors import InputError
from mvdist.model.fitted import FittedModel
from mvdist.reductions.combined import After, Together
from mvdist.reductions.fingerprints import GROUPS, IDS, WHOLE, Recognising, in_float32

# Among fewer rows, finding none of the training rows says little.
_FEWEST_CHECKED = 10
# The share of the rows that may repeat training rows in one view alone, as stock phrases do.
_STOCK = 0.1


@dataclass(frozen=True)
class OverlapCheck:
    """A `reduction` over `views` that looks rows up among a model's fingerprints.

    Its summary also holds, as "sample", a sample of the rows' hashes.
    """

    reduction: After
    views: list[str]
    n_rows: int

    @classmethod
    def of(cls, fitted: FittedModel, corpus: Corpus) -> "OverlapCheck":
        specs = {view: spec for view, spec in fitted.views.items() if view in corpus.views}
        names = [*specs, GROUPS] + [WHOLE] * (len(specs) == len(fitted.views))
        # Image files decode to the same pixels every time, and their names often start afresh.
        names += [IDS] * (not any(getattr(spec, "recipe", None) for spec in specs.values()))
        known = fitted.fingerprints or {}
        lookup = Recognising({name: known[name] for name in names if name in known})
        orders = {view: spec.order_of(corpus.views[view], view) for view, spec in specs.items()}
        both = Together({"found": lookup, "sample": hash_sample(corpus)})
        return cls(After(both, partial(_as_fitted, orders)), list(specs), len(corpus))

    def shares(self, summary: dict[str, Any]) -> tuple[float | None, float | None]:
        """Return the shares of the rows and of their groups. None means that it cannot be told."""
        enough, counts = max(1, min(_FEWEST_CHECKED, self.n_rows)), summary["found"].items()
        shares = {name: float(hits / n) for name, (n, hits) in counts if hits or n >= enough}
        return self._share_of_rows(shares, summary["sample"].rows), shares.get(GROUPS)

    def _share_of_rows(self, shares: dict[str, float], rows: Block) -> float | None:
        of_values = [shares[name] for name in (*self.views, WHOLE) if name in shares]
        if not of_values:
            return None
        # A coarse view repeats by chance, but one that identifies items gives them away by itself.
        telling = [view for view in self.views if view in shares and identifies_items(rows, view)]
        items = [shares[view] for view in telling if shares[view] > _STOCK + _filler(rows, view)]
        share = max([min(of_values), *items])
        coarse = not telling and len(np.unique(rows.content_keys())) < len(rows) / 2
        # Known ids with other values may be the training rows, rounded or rescaled.
        return None if (coarse if share else shares.get(IDS)) else share


def require_groups(fitted: FittedModel, corpus: Corpus) -> None:
    """Raise if the model was fitted with groups and these rows have none."""
    if len((fitted.fingerprints or {}).get(GROUPS, ())) and not corpus.has_groups:
        raise InputError(
            "the model was fitted with groups, so these rows need theirs too, or relatives would "
            "pass for independent rows; give groups= (--group)"
        )


def _filler(rows: Block, view: str) -> float:
    """Return the share of the view's commonest row, such as that of an empty document."""
    counts = np.unique(rows.digest(view)[rows.present[view]], return_counts=True)[1]
    return float(counts.max() / counts.sum())


def _as_fitted(orders: dict[str, Any], block: Block) -> Block:
    """Return the block with the columns in the model's order, hashed as its training rows were."""
    values = {v: block.values[v] if o is None else block.values[v][:, o] for v, o in orders.items()}
    digests = {v: keys for v, keys in block.digests.items() if v in orders and orders[v] is None}
    present = {view: block.present[view] for view in orders}
    return in_float32(replace(block, values=values, present=present, digests=digests))
