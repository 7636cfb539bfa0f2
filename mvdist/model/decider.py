"""A fitted classifier's decisions for the blocks of one corpus.

A `DecisionRule` is the whole fitted model. Its `Rule` is the small function that workers run, and a
`Decider` fits that function to one corpus's views and order of columns.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.errors import InputError, listing, warn
from mvdist.features.preprocessing import Preprocessing

# From a block that holds some of the fitted views, with their columns in the fitted order, to
# (rows, classes), in which the highest wins. A row that cannot be decided is all NaN.
Rule = Callable[[Block], Array]


@dataclass(frozen=True)
class Decider:
    """Applies a rule to one corpus.

    `orders` has, for each fitted view that the corpus has, where the fitted columns lie in it.
    `preprocessing` has the model's steps, which take the columns in the fitted order.
    `confounds` names a view that the rule needs beside any other.
    """

    rule: Rule
    classes: NDArray[Any]
    orders: Mapping[str, NDArray[np.intp] | None]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    confounds: str | None = None

    @classmethod
    def matching(
        cls, rule: Rule, classes: NDArray[Any], fitted: Mapping[str, ViewSpec], corpus: Corpus
    ) -> "Decider":
        views = [view for view in fitted if view in corpus.views]
        if not views:
            raise InputError(
                f"the corpus has the views {listing(corpus.views)}, and none is among the "
                f"model's {listing(fitted)}"
            )
        absent, unknown = fitted.keys() - views, corpus.views.keys() - fitted.keys()
        if absent and unknown:
            found = f"the rows lack the view {listing(sorted(absent))}"
            if any(get_close_matches(view.lower(), map(str.lower, absent), 1) for view in unknown):
                raise InputError(
                    f"{found}, but have {listing(sorted(unknown))}; check the spelling"
                )
            warn(f"{found}, and the model has no {listing(sorted(unknown))}, so that is not used")
        orders = {view: fitted[view].order_of(corpus.views[view], view) for view in views}
        return cls(rule, classes, orders)

    @property
    def views(self) -> list[str]:
        return list(self.orders)

    def only(self, view: str) -> "Decider":
        return replace(self, orders={v: self.orders[v] for v in (view, self.confounds) if v})

    def in_order(self, block: Block) -> Block:
        """The block as the rule takes it: with the fitted order of columns, and preprocessed."""
        values = {
            view: block.values[view] if order is None else block.values[view][:, order]
            for view, order in self.orders.items()
        }
        present = {view: block.present[view] for view in values}
        ordered = replace(block, values=values, present=present, digests={})
        return self.preprocessing.applied(ordered)

    def decisions(self, block: Block) -> Array:
        return self.preprocessing.by_slices(lambda rows: self.rule(self.in_order(rows)), block)

    def codes(self, block: Block) -> NDArray[np.intp]:
        """Each row's place in `classes`, or -1 if it cannot be decided."""
        return winners(self.decisions(block))

    def labels(self, block: Block) -> NDArray[np.object_]:
        return np.append(self.classes.astype(object), [None])[self.codes(block)]

    def table(self, block: Block) -> pd.DataFrame:
        """Ids, classes and each class's decision value."""
        decisions = self.decisions(block)
        kind = self.classes.dtype.kind
        classes = pd.array(self.classes.tolist(), dtype=None if kind in "biuf" else "string")
        table = pd.DataFrame(decisions, columns=[f"score_{label}" for label in self.classes])
        table.insert(0, "class", classes.take(winners(decisions), allow_fill=True))
        table.insert(0, "id", block.ids)
        return table


def winners(decisions: Array) -> NDArray[np.intp]:
    """Return each row's best class, or -1. A tie goes to the later, as 0 counts as positive."""
    last_best = decisions.shape[1] - 1 - decisions[:, ::-1].argmax(axis=1)
    return np.where(np.isnan(decisions).any(axis=1), -1, last_best)


def class_array(labels: list[Any]) -> NDArray[Any]:
    """Return labels as an array: of numbers, as scikit-learn's metrics want, or else of objects."""
    return np.array(
        labels, dtype=object if any(isinstance(label, str) for label in labels) else None
    )
