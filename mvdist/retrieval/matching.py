"""`match`: for each row of one view, the most similar rows of another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.compute.neighbours import ProductSearch, TopProducts
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views, as_corpus
from mvdist.engine.memory import Footprint
from mvdist.engine.passes import fold_for_each, in_waves, reduce
from mvdist.errors import InputError, listing
from mvdist.model.parameters import one_of, positive_integer
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import write_frames
from mvdist.reductions.combined import After
from mvdist.reductions.samples import RowSample
from mvdist.retrieval.similarity import N_HUB_REFERENCES, Similarity
from mvdist.storage.location import Location, PathLike

MOST_MATCHES = 10_000
# Queries that one task compares with its part of the gallery, and those that share a pass.
_BATCH_ROWS, _BATCH_CELLS = 16_384, 2**21
_BATCHES_PER_PASS = 8


def match(
    model: SharedSpace,
    views: Views,
    source: str | None = None,
    target: str | None = None,
    *,
    k: int = 10,
    gallery: Views | None = None,
    similarity: str = "auto",
    hubs: bool = False,
    unpaired: bool | str = False,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame | None:
    """Find for each row of one view the `k` most similar rows of another. The search is exact.

    Parameters
    ----------
    model : shared-space estimator
        A fitted model, in whose space the rows are compared.
    views : list, dict or Corpus
        The queries, and the rows to search unless there is a `gallery`. Lengths may differ.
    source, target : str, optional
        The names of the view that seeks and of the view that is sought. They can be left out
        where there is no choice, and two views are matched from the first to the second.
    k : int, default 10
        How many matches each query gets, up to 10,000.
    gallery : list, dict or Corpus, optional
        Other rows to search.
    similarity : {"auto", "weighted", "distance", "cosine"}, default "auto"
        "weighted" is the cosine of the scores with more weight on the strong components,
        "distance" minus their squared distance, and "cosine" the plain cosine. "auto"
        compares the vectors of `embed`: by "distance" if a few components have nearly all the
        weight, binary codes by minus their Hamming distance, and others as "weighted".
    hubs : bool, default False
        Whether to mark down the rows that are near to many of the queries.
    unpaired : bool or "queries", default False
        True proposes partners, by matching the rows that lack `target` with the rows that lack
        `source`. "queries" matches the former with every row.
    out : str or Path, optional
        A `.parquet` or `.csv` file to write to, instead of returning the table.
    overwrite : bool, default False
        Whether an existing file may be replaced.

    Returns
    -------
    DataFrame or None
        A row for each match, with the columns `id`, `rank` (from 1), `match` and `similarity`.
        Rows without ids are numbered from 0.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from mvdist import CCA
    >>> views = load_linnerud(return_X_y=True)
    >>> match(CCA().fit(views), views, k=3).shape
    (60, 4)
    """
    options: dict[str, Any] = {"k": k, "similarity": similarity, "hubs": hubs, "unpaired": unpaired}
    tables = Matching.of(model, views, gallery, source, target, **options).tables()
    if out is None:
        return pd.concat(tables, ignore_index=True)
    write_frames(tables, Location.of(out), "matches", overwrite)
    return None


@dataclass(frozen=True)
class _Side:
    """The rows that have `view`, but not `lacking` if that is named."""

    view: str
    scorer: Scorer
    lacking: str | None

    @property
    def views(self) -> list[str]:
        return [*self.scorer.views, *filter(None, [self.lacking])]

    def scored(self, block: Block) -> Block:
        rows = self.scorer.scored(
            block.take(~block.present[self.lacking]) if self.lacking else block
        )
        return rows.take(rows.present[self.view])

    def nothing_to(self, verb: str) -> InputError:
        lack = f" and lacks {self.lacking!r}" if self.lacking else ""
        return InputError(f"there is nothing to {verb}: no row has the view {self.view!r}{lack}")


@dataclass(frozen=True)
class Matching:
    """A checked search for the `k` rows of the `gallery` that are most like each query."""

    queries: Corpus
    source: _Side
    gallery: Corpus
    target: _Side
    similarity: Similarity
    k: int

    @classmethod
    def of(
        cls,
        model: SharedSpace,
        views: Views,
        gallery: Views | None,
        source: str | None,
        target: str | None,
        *,
        k: int,
        similarity: str,
        hubs: bool,
        unpaired: bool | str,
    ) -> "Matching":
        measure = Similarity.of(model, similarity)
        if positive_integer("k", k) > MOST_MATCHES:
            raise InputError(f"k is at most {MOST_MATCHES:,}, got {k:,}")
        unpaired = one_of(False, True, "queries")("unpaired", unpaired)
        gallery, apart = (views, False) if gallery is None else (gallery, True)
        source, target = _direction(model, views, gallery, source, target, apart)
        queries, asking = _side(model, views, source, target if unpaired else None)
        rows, sought = _side(model, gallery, target, source if unpaired is True else None)
        if one_of(False, True)("hubs", hubs):
            sampling = RowSample({source: model.n_components_}, N_HUB_REFERENCES, 0)
            sample = reduce(queries, asking.views, After(sampling, asking.scored), "Sampling").rows
            measure = measure.against_hubs(source, sample.values[source])
        return cls(queries, asking, rows, sought, measure, k)

    def tables(self) -> Iterator[pd.DataFrame]:
        """Yield the matches in the order of the queries, a batch at a time."""
        width = self.similarity.space.width
        height = max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(self.k, width)))
        embed, found = partial(_queries, self.source, self.similarity), False
        for wave in in_waves(self.queries, self.source.views, embed, height * _BATCHES_PER_PASS):
            ids, vectors = map(np.concatenate, zip(*wave, strict=True))
            batches = [slice(start, start + height) for start in range(0, len(ids), height)]
            for start in range(0, len(batches), _BATCHES_PER_PASS):
                in_pass, found = batches[start : start + _BATCHES_PER_PASS], True
                results = self._search([vectors[batch] for batch in in_pass])
                yield from map(self._table, (ids[batch] for batch in in_pass), results)
        if not found:
            raise self.source.nothing_to("match")

    def _search(self, batches: list[Array]) -> list[TopProducts]:
        if not self.gallery.n_rows:
            raise self.target.nothing_to("match with")
        k, id_type = min(self.k, self.gallery.n_rows), object if self.gallery.text_ids else np.int64
        work = partial(_search_part, self.target, self.similarity, k, id_type)
        footprint = Footprint(16 * k * len(batches[0]), 2 * batches[0].nbytes + 2**27)
        views = self.target.views
        return fold_for_each(self.gallery, views, work, batches, add, footprint, "Matching")

    def _table(self, ids: NDArray[Any], best: TopProducts) -> pd.DataFrame:
        queries, ranks = np.nonzero(best.products > -np.inf)
        if not len(queries):
            raise self.target.nothing_to("match with")
        matches = {"match": best.ids[queries, ranks], "similarity": best.products[queries, ranks]}
        return pd.DataFrame({"id": ids[queries], "rank": ranks + 1, **matches})


def _direction(
    model: SharedSpace, views: Views, gallery: Views, source: Any, target: Any, apart: bool
) -> tuple[str, str]:
    """Return the source and the target. `apart` says that the gallery was given by itself."""
    asking, sought = (_offered(model, rows) for rows in (views, gallery))
    for role, view, offered in (("source", source, asking), ("target", target, sought)):
        if not (view is None or (isinstance(view, str) and view in model.maps_)):
            known = listing(model.maps_)
            raise InputError(f"{role} must name one of the views {known}, got {view!r}")
        if view is not None and view not in offered:
            raise InputError(f"the {role} {view!r} is not among the views {listing(offered)}")
    pairs = [
        (first, second)
        for first in ([source] if source else asking)
        for second in ([target] if target else sought)
        if first != second or (source and target) or (apart and len({*asking, *sought}) == 1)
    ]
    if not pairs:
        raise InputError("matching takes two of the model's views, or one and a gallery")
    if len({frozenset(pair) for pair in pairs}) > 1:
        raise InputError(
            f"say which of the views {listing(model.maps_)} to match, with source= and target= "
            "(--source, --target)"
        )
    return pairs[0]


def _offered(model: SharedSpace, views: Views) -> list[str]:
    given = views.views if isinstance(views, Corpus) else model.fitted_.views_by_name(views)
    return [view for view in model.maps_ if view in given]


def _side(model: SharedSpace, views: Views, view: str, lacking: str | None) -> tuple[Corpus, _Side]:
    """Only the views that are needed are paired, so that the two sides can differ in length."""
    if not isinstance(views, Corpus):
        needed = (view, lacking, model.fitted_.confounds)
        given = model.fitted_.views_by_name(views)
        views = as_corpus({name: rows for name, rows in given.items() if name in needed})
    corpus = model.fitted_.as_corpus(views)
    scorer = model.fitted_.scorer(corpus).only([view])
    return corpus, _Side(view, scorer, lacking if lacking in corpus.views else None)


def _queries(side: _Side, similarity: Similarity, block: Block) -> tuple[NDArray[Any], Array]:
    rows = side.scored(block)
    return rows.ids, similarity.queries(side.view, rows.values[side.view])


def _search_part(
    side: _Side,
    similarity: Similarity,
    k: int,
    id_type: Any,
    blocks: Iterator[Block],
    queries: Array,
) -> TopProducts:
    search = ProductSearch(queries, k, id_type)
    for block in blocks:
        for rows in map(side.scored, block.slices(_BATCH_ROWS)):
            search.add(similarity.gallery(side.view, rows.values[side.view]), rows.ids)
    return search.best
