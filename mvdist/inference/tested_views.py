"""Which views a test is about, and which confounds and groups go with them."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.frames import with_indicators
from mvdist.data.id_join import places_in
from mvdist.data.inputs import Views, as_corpus, named_views, view_rows
from mvdist.data.labelled import with_labels
from mvdist.data.pairing import alike, ids_of
from mvdist.engine.passes import Reduction, reduce
from mvdist.errors import InputError, listing
from mvdist.reductions.combined import After

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class _Joined:
    """Adds a table by id to each block, as one more view."""

    name: str
    ids: pd.Index
    values: Any
    present: Any

    def __call__(self, block: Block) -> Block:
        found = places_in(*alike(self.ids, pd.Index(block.ids)))
        return replace(
            block,
            values=block.values | {self.name: self.values[found]},
            present=block.present | {self.name: self.present[found] & (found >= 0)},
        )


@dataclass(frozen=True)
class Design:
    """`views` are tested, after the view `confounds`, which is the corpus's own or is `joined`."""

    corpus: Corpus
    views: tuple[str, ...]
    confounds: str | None
    joined: _Joined | None = None

    @classmethod
    def of(cls, views: Views, confounds: Any = None, groups: Any = None) -> "Design":
        joined = None
        if confounds is not None and not isinstance(confounds, str):
            given = views.views if isinstance(views, Corpus) else named_views(views)
            table, confounds = with_indicators(with_labels(confounds, "confounds")), "confounds"
            if confounds in given:
                raise InputError("a view is named 'confounds' already; pass confounds='confounds'")
            if isinstance(views, Corpus):
                joined = _by_id(confounds, table)
            else:
                views = given | {confounds: table}
        elif confounds is not None and not isinstance(views, Corpus):
            views = {
                view: with_indicators(data) if view == confounds else data
                for view, data in named_views(views).items()
            }
        corpus = as_corpus(views, groups=groups)
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        if not (confounds is None or joined or confounds in corpus.views):
            raise InputError(
                f"confounds names {confounds!r}, but the views are {listing(corpus.views)}"
            )
        tested = tuple(view for view in corpus.views if view != confounds)
        if len(tested) < 2:
            raise InputError(
                f"two or more views are needed besides any confounds, but got {listing(tested)}"
            )
        return cls(corpus, tested, confounds, joined)

    @property
    def widths(self) -> dict[str, int]:
        """Of the views, and last of the confounds."""
        widths = {view: self.corpus.views[view].width for view in self.views}
        if self.joined:
            widths[self.joined.name] = self.joined.values.shape[1]
        elif self.confounds:
            widths[self.confounds] = self.corpus.views[self.confounds].width
        return widths

    def summary(self, reduction: Reduction[Summary], title: str) -> Summary:
        joined: Any = After(reduction, self.joined) if self.joined else reduction
        return reduce(self.corpus, list(self.corpus.views), joined, title)


def _by_id(name: str, table: Any) -> _Joined:
    if (ids := ids_of(table, name)) is None:
        raise InputError(
            "confounds for a corpus must be the name of one of its views, or a DataFrame whose "
            "index holds the corpus's ids; name the index if they are 0, 1, 2, ..."
        )
    return _Joined(name, ids, *view_rows(name, table).read(name, ids.to_numpy()))
