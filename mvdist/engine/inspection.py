"""Read as many of a corpus's first rows as it takes to find its study design."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mvdist.data.base import Corpus
from mvdist.data.block import Block, FoldHashing, concatenate
from mvdist.data.similarities import with_linear_kernels
from mvdist.design.by_id import ById
from mvdist.design.columns import some_columns, standardised
from mvdist.design.folds import DesignFolds
from mvdist.design.near_copies import COMPARED_COLUMNS
from mvdist.design.repeated_study import round_lengths, rows_in_a_round
from mvdist.design.stretches import Clock, Stretches, listed_places
from mvdist.design.study import (
    MOST_COMPARED_ROWS,
    MOST_ORDERED_ROWS,
    StudyDesign,
    check_ordered,
    find_design,
)
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.reductions.samples import row_cells

# A corpus with no more cells and rows than these is inspected whole, and else by its first rows.
_MOST_CELLS, _MOST_ROWS = 2**22, 20_000
_HEAD_CELLS, _FEWEST_ROWS = 2**21, 50
# Of each view, which bounds the memory that wide views take.
_MOST_COLUMNS = 4096
# Dependence over this share of the first rows is that of a random walk, and grows with the rows.
_UNRESOLVED = 0.08
# So many first rows are compared with those at which a second round of the study would begin.
_ROUND_ROWS = 64


def inspect_design(
    corpus: Corpus, confounds: str | None = None, ordered: bool | None = None
) -> StudyDesign:
    """Return the design that a corpus is known to have, or else the one found in its first rows.

    Parameters
    ----------
    corpus : Corpus
        The rows. How they are cut into blocks makes no difference.
    confounds : str, optional
        The view of confounds.
    ordered : bool, optional
        Whether the rows are a series. By default that is found out.
    """
    check_ordered(ordered)
    known = corpus.design
    if known is not None and ordered in (None, known.series is not None):
        return known
    if not corpus.n_rows:
        return StudyDesign()
    n_cells, count = row_cells(corpus.views), corpus.n_rows
    if count > max(MOST_ORDERED_ROWS, min(_MOST_ROWS, _MOST_CELLS // n_cells)):
        count = int(np.clip(_HEAD_CELLS // n_cells, _FEWEST_ROWS, MOST_ORDERED_ROWS))
    first = _first_rows(corpus, count, _MOST_COLUMNS, confounds)
    design = find_design(
        with_linear_kernels(first, corpus.views),
        confounds,
        ordered,
        is_whole=count == corpus.n_rows,
    )
    if count == corpus.n_rows:
        return design
    if design.near_copies or _comes_in_rounds(corpus, confounds):
        rows = _first_rows(corpus, MOST_COMPARED_ROWS, COMPARED_COLUMNS, confounds)
        rows = with_linear_kernels(rows, corpus.views)
        copies = find_design(rows, confounds, False, is_whole=False).near_copies
        design = replace(design, near_copies=copies)
    if (series := design.series) and series.dependence_length > _UNRESOLVED * count:
        length = series.dependence_length * corpus.n_rows // count
        design = replace(design, series=replace(series, dependence_length=length))
    return design


def with_stretches(
    design: StudyDesign,
    corpus: Corpus,
    confounds: str | None,
    *,
    for_classes: bool = False,
) -> StudyDesign:
    """Return the design with the stretches of any series, if it has none yet.

    `for_classes` says whether the method learns from labels.
    """
    if not design.series or design.stretches or not corpus.n_rows:
        return design
    places = places_of(design, corpus, confounds)
    length = design.series.dependence_length
    return replace(design, stretches=Stretches.of(places, corpus.n_rows, length, for_classes))


def sample_under(
    design: StudyDesign, sample: RowsInMemory, corpus: Corpus, confounds: str | None
) -> RowsInMemory:
    """Return a sample of the corpus with the folds that a fit under this design gives its rows."""
    design = with_stretches(design, corpus, confounds)
    rows = DesignFolds(design, FoldHashing({}))(sample.block) if design else sample.block
    sample = RowsInMemory(rows, sample.views, sample.n_sampled_from)
    sample.design = design
    return sample


def places_of(design: StudyDesign, corpus: Corpus, confounds: str | None) -> Clock | ById:
    """Return what gives the rows of a series their places: their ids, or else a list."""
    assert design.series
    if design.series.has_units:
        ids, keys = [], []
        for block in corpus.local_blocks(list(corpus.views)):
            ids.append(block.ids)
            keys.append(design.grouped(block).fold_keys(confounds))
        return listed_places(np.concatenate(ids), np.concatenate(keys))
    all_ids = np.concatenate([block.ids for block in corpus.local_blocks([])])
    return Clock.of(all_ids) or listed_places(all_ids, None)


def _comes_in_rounds(corpus: Corpus, confounds: str | None) -> bool:
    """Whether the first rows come again where a second round would begin, within the search."""
    if corpus.n_rows > MOST_COMPARED_ROWS:
        return False
    first, views = corpus.first_rows(_ROUND_ROWS), [v for v in corpus.views if v != confounds]
    for length in round_lengths(corpus.n_rows):
        rows = concatenate([first, corpus.rows_from(length, _ROUND_ROWS)])
        columns = [standardised(some_columns(rows.values[v], COMPARED_COLUMNS)) for v in views]
        if rows_in_a_round(columns):
            return True
    return False


def _first_rows(corpus: Corpus, count: int, n_columns: int, confounds: str | None) -> Block:
    """Return up to `count` rows, with at most `n_columns` of each dense view but the confounds."""
    is_narrow = all(spec.sparse or spec.width <= n_columns for spec in corpus.views.values())
    if is_narrow or count <= _FEWEST_ROWS or count * row_cells(corpus.views) <= _MOST_CELLS:
        return corpus.first_rows(count)
    blocks: list[Block] = []
    for block in corpus.local_blocks(list(corpus.views)):
        block = block.take(slice(count - sum(map(len, blocks))))
        values = dict(block.values)
        for view in values.keys() - {confounds}:
            if not sparse.issparse(values[view]):
                values[view] = some_columns(values[view], n_columns)
        blocks.append(replace(block.with_digests(), values=values))
        if sum(map(len, blocks)) == count:
            break
    return concatenate(blocks)
