"""Which views a test is about, and which confounds, groups and labels go with them."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.frames import with_indicators
from mvdist.data.id_join import places_in
from mvdist.data.inputs import Views, named_views, view_rows
from mvdist.data.labelled import with_labels
from mvdist.data.pairing import alike, ids_of
from mvdist.engine.passes import Reduction, Summary, reduce
from mvdist.errors import InputError, listing
from mvdist.model.unpaired import labelled_corpus
from mvdist.reductions.combined import After


@dataclass(frozen=True)
class _JoinById:
    """Adds a table to each block, as the view "confounds"."""

    ids: pd.Index
    values: Any
    present: Any

    @classmethod
    def of(cls, table: Any) -> "_JoinById":
        if (ids := ids_of(table, "confounds")) is None:
            raise InputError(
                "confounds for a corpus must be the name of one of its views, or a DataFrame whose "
                "index holds the corpus's ids; name the index if they are 0, 1, 2, ..."
            )
        return cls(ids, *view_rows("confounds", table).read("confounds", ids.to_numpy()))

    def __call__(self, block: Block) -> Block:
        found = places_in(*alike(self.ids, pd.Index(block.ids)))
        return replace(
            block,
            values=block.values | {"confounds": self.values[found]},
            present=block.present | {"confounds": self.present[found] & (found >= 0)},
        )


@dataclass(frozen=True)
class TestedViews:
    """The `views` to test, and the name of the view of `confounds`, which `join` may supply."""

    corpus: Corpus
    views: tuple[str, ...]
    confounds: str | None
    join: _JoinById | None = None

    @classmethod
    def of(
        cls,
        views: Views,
        confounds: Any = None,
        groups: Any = None,
        y: Any = None,
        needs_pairs: bool = True,
    ) -> "TestedViews":
        """Check and pair a user's arguments. `confounds` is a table, or the name of a view."""
        join = None
        if confounds is not None and not isinstance(confounds, str):
            given = views.views if isinstance(views, Corpus) else named_views(views)
            table, confounds = with_indicators(with_labels(confounds, "confounds")), "confounds"
            if confounds in given:
                raise InputError("a view is named 'confounds' already; pass confounds='confounds'")
            if isinstance(views, Corpus):
                join = _JoinById.of(table)
            else:
                views = given | {confounds: table}
        elif confounds is not None and not isinstance(views, Corpus):
            views = {
                view: with_indicators(data) if view == confounds else data
                for view, data in named_views(views).items()
            }
        corpus = labelled_corpus(views, y, groups)
        if corpus.pairing_error and needs_pairs:
            raise InputError(corpus.pairing_error)
        if not (confounds is None or join or confounds in corpus.views):
            raise InputError(
                f"confounds names {confounds!r}, but the views are {listing(corpus.views)}"
            )
        tested = tuple(view for view in corpus.views if view != confounds)
        if len(tested) < 2:
            raise InputError(
                f"two or more views are needed besides any confounds, but got {listing(tested)}"
            )
        return cls(corpus, tested, confounds, join)

    @property
    def specs(self) -> dict[str, ViewSpec]:
        """The shapes of the tested views, and last of the confounds."""
        known = dict(self.corpus.views)
        if self.join:
            known["confounds"] = ViewSpec(self.join.values.shape[1], str(self.join.values.dtype))
        return {view: known[view] for view in (*self.views, self.confounds) if view is not None}

    @property
    def widths(self) -> dict[str, int]:
        return {view: spec.width for view, spec in self.specs.items()}

    def reduce(self, reduction: Reduction[Summary], title: str) -> Summary:
        """Return the reduction's summary of all the rows, with their confounds."""
        joined: Any = After(reduction, self.join) if self.join else reduction
        return reduce(self.corpus, list(self.corpus.views), joined, title)
