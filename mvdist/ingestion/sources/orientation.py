"""Whether a table's items are its rows or its columns, judged by the other sources."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.collected import Collected, read_columns, sample_rows

_FEWEST_NAMES = 3
_SAMPLE_COLUMNS = 256
# Words in headers and in the names of id columns that say what they name.
_DIMENSION = re.compile(
    r"(?i)(dim(ension)?|emb(ed(ding)?)?|feat(ure)?|comp(onent)?|pix(el)?|col(umn)?|var|latent|"
    r"factor|band|gene|word|item|px|pc|[defqvwxyz]|(?-i:[abc]))[-_. ]?[0-9]+"
)
_ITEM = re.compile(
    r"(?i)(sample|subject|participant|patient|person|donor|mouse|animal|cell|barcode|item|image|"
    r"user|date|time|year|gsm|srr|tcga)"
)
_FEATURE = re.compile(
    r"(?i)(gene|symbol|probe|feature|transcript|ensembl|entrez|protein|peptide|metabolite|mirna|"
    r"cpg|otu|asv|taxon|taxa|id_ref|variable)"
)


def holds_ids(header: Collection[str], ids: pd.Index | None) -> bool:
    """Whether most of the header's names are among these ids, or most of the ids in the header."""
    if ids is None or len(header) < _FEWEST_NAMES:
        return False
    names = pd.Index(list(header))
    if ids.dtype.kind == "i":
        names = names[names.str.fullmatch("-?[0-9]{1,18}")].astype(np.int64)
    n_shared = int(ids.isin(names).sum()) if len(names) else 0
    return n_shared >= _FEWEST_NAMES and 2 * n_shared > min(len(header), len(ids))


def has_items_in_columns(
    name: str, header: Collection[str], as_rows: Collected | None, others: Iterable[Collected]
) -> bool:
    """Whether a view's header holds another source's ids, which its rows do not.

    `as_rows` is the view as it was read with its items in rows, if it could be.
    """
    own_ids = None if as_rows is None else as_rows.ids
    for other in others:
        if not holds_ids(header, other.ids):
            continue
        if own_ids is not None and holds_ids(own_ids.astype(str), other.ids):
            continue
        either_may_turn = is_open(other) and holds_ids(other.first.columns or (), own_ids)
        # Numbers in a header may be wavelengths that happen to equal some ids.
        if either_may_turn or pd.Index(other.ids).dtype.kind == "i":
            raise InputError(
                f"the header of view {name!r} holds the ids of {other.first.name}, such as "
                f"{listing(pd.Index(other.ids)[:3])}; give --items {name}=columns if those are the "
                f"items, or --items {name}=rows if its rows are"
            )
        return True
    return False


def is_open(view: Collected) -> bool:
    """Whether neither the user nor the format has said where the view has its items."""
    return view.request.items is None and view.first.items is None and view.request.wants_values


def refuse_doubtful_orientation(views: Mapping[str, Collected]) -> None:
    """Refuse two views whose shared header may name the items, as in assays of the same samples."""
    for left, right in _with_one_header(views):
        if left.is_new_table and right.is_new_table and _may_name_items(left, right):
            raise InputError(f"the layout is in doubt: {_both_readings(left, right)}")


def other_reading(views: Mapping[str, Collected]) -> str:
    """What to add to a message about rows that do not pair, if the columns might."""
    for left, right in _with_one_header(views):
        return f"; {_both_readings(left, right)}"
    same_width = len({view.rows.spec.width for view in views.values()}) == 1
    unnamed = all(view.first.columns is None and is_open(view) for view in views.values())
    return "; give --items columns if the columns are the items" * (same_width and unnamed)


def _with_one_header(views: Mapping[str, Collected]) -> Iterable[tuple[Collected, Collected]]:
    named = [view for view in views.values() if is_open(view) and view.first.columns]
    for left, right in combinations(named, 2):
        header = left.first.columns or ()
        if holds_ids(header, pd.Index(right.first.columns)) and not _most(_DIMENSION, header):
            yield left, right


def _both_readings(left: Collected, right: Collected) -> str:
    shared = pd.Index(left.first.columns).intersection(pd.Index(right.first.columns), sort=False)
    return (
        f"{left.first.name} and {right.first.name} have the same names in their headers, such as "
        f"{listing(shared[-3:])}; give --items columns if those are the items, or "
        f"--items rows if the {len(left.rows):,} rows are"
    )


def _may_name_items(left: Collected, right: Collected) -> bool:
    keys = [(view.first.id_column or "").strip("'") for view in (left, right)]
    if any(map(_FEATURE.search, keys)):
        return True
    if any(map(_ITEM.match, keys)):
        return False
    if _most(_ITEM, left.first.columns or ()):
        return True
    shares = [_shares_of_levels(view) for view in (left, right)]
    # Each feature has a level of its own, and items are much alike.
    rows_differ = any(of_rows > 0.1 and of_rows > 10 * of_columns for of_rows, of_columns in shares)
    return rows_differ and not any(of_columns > max(0.1, of_rows) for of_rows, of_columns in shares)


def _shares_of_levels(view: Collected) -> tuple[float, float]:
    """The shares of variance that the rows' and the columns' means explain beyond chance."""
    step = -(-view.rows.spec.width // _SAMPLE_COLUMNS)
    sample = read_columns(view.rows.take(sample_rows(view.rows)), slice(None, None, step))
    if min(sample.shape) < 2 * _FEWEST_NAMES or not np.ptp(sample):
        return 0, 0
    # Ranks, since counts have long tails.
    ranks = rankdata(sample).reshape(sample.shape)
    of_rows, of_columns = ranks.mean(axis=1).var(), ranks.mean(axis=0).var()
    rest = ranks.var() - of_rows - of_columns
    n_rows, n_columns = sample.shape
    return (of_rows - rest / n_columns) / ranks.var(), (of_columns - rest / n_rows) / ranks.var()


def _most(pattern: re.Pattern[str], names: Collection[str]) -> bool:
    return 2 * sum(pattern.match(name) is not None for name in names) > len(names)
