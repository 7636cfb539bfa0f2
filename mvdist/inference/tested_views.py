"""Which views a test is about, and which confounds, groups and labels go with them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Positions, dense
from mvdist.data.annotations import aligned_labels
from mvdist.data.arrays import ArrayCorpus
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

_ADDED_CONFOUNDS = "study design"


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
    """The `views` to test, and the name of the view of `confounds`, which `join` may supply.

    `strata` are the user's: the name of a view, or a value for each row. `n_added` counts the
    columns that the study's design has added to the confounds.
    """

    corpus: Corpus
    views: tuple[str, ...]
    confounds: str | None
    join: _JoinById | None = None
    strata: Any = None
    n_added: int = 0

    @classmethod
    def of(
        cls,
        views: Views,
        confounds: Any = None,
        groups: Any = None,
        y: Any = None,
        needs_pairs: bool = True,
        strata: Any = None,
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
        corpus.check_filling()
        names = {"confounds": None if join else confounds, "strata": strata}
        names = {role: name for role, name in names.items() if isinstance(name, str)}
        for role, name in names.items():
            if name not in corpus.views:
                raise InputError(
                    f"{role} names {name!r}, but the views are {listing(corpus.views)}"
                )
        tested = tuple(view for view in corpus.views if view not in names.values())
        if not (strata is None or isinstance(strata, str) or isinstance(views, Corpus)):
            view_ids = {view: ids_of(data, view) for view, data in named_views(views).items()}
            strata = aligned_labels(strata, "strata", _ids(corpus), view_ids)
        if len(tested) < 2:
            raise InputError(
                f"two or more views are needed besides any confounds, but got {listing(tested)}"
            )
        return cls(corpus, tested, confounds, join, strata)

    @property
    def specs(self) -> dict[str, ViewSpec]:
        """The shapes of the tested views, and last of the confounds."""
        known = dict(self.corpus.views)
        if self.join:
            known["confounds"] = ViewSpec(self.join.values.shape[1], str(self.join.values.dtype))
        if self.confounds and self.n_added:
            n_given = known[self.confounds].width if self.confounds in known else 0
            known[self.confounds] = ViewSpec(n_given + self.n_added, "float64")
        return {view: known[view] for view in (*self.views, self.confounds) if view is not None}

    @property
    def widths(self) -> dict[str, int]:
        return {view: spec.width for view, spec in self.specs.items()}

    def strata_of(self, rows: Block) -> Positions | None:
        """Return a stratum's number for each of all the corpus's rows, or -1 if it has none."""
        if self.strata is None:
            return None
        if isinstance(self.strata, str):
            numbers = np.unique(dense(rows.values[self.strata]), axis=0, return_inverse=True)[1]
            return np.where(rows.present[self.strata], numbers, -1)
        ids = _ids(self.corpus) if isinstance(self.corpus, ArrayCorpus) else pd.Index(rows.ids)
        return pd.factorize(aligned_labels(self.strata, "strata", ids, {}))[0]

    def with_confounds(self, rows: Block, columns: Array) -> tuple["TestedViews", Block]:
        """Return these views and their rows, with further columns of confounds."""
        name, is_present = self.confounds or _ADDED_CONFOUNDS, np.ones(len(rows), bool)
        given = dense(rows.values[name]) if self.confounds else columns[:, :0]
        rows = replace(
            rows,
            values=rows.values | {name: np.hstack([given, columns], dtype=np.float64)},
            present=rows.present | {name: is_present},
            digests={view: rows.digests[view] for view in rows.digests if view != name},
        )
        return replace(self, confounds=name, n_added=self.n_added + columns.shape[1]), rows

    def reduce(self, reduction: Reduction[Summary], title: str) -> Summary:
        """Return the reduction's summary of all the rows, with their confounds."""
        joined: Any = After(reduction, self.join) if self.join else reduction
        return reduce(self.corpus, list(self.corpus.views), joined, title)


def _ids(corpus: Corpus) -> pd.Index | range:
    assert isinstance(corpus, ArrayCorpus)
    return corpus.rows.ids
