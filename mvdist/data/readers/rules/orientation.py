"""Whether a table's items are its rows or its columns, judged by the other sources."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mvdist.data.readers.folders.file_names import varying_words
from mvdist.data.readers.source_view import SourceView, read_columns, sample_rows
from mvdist.errors import InputError, listing

_FEWEST_NAMES = 3
_SAMPLE_COLUMNS = 256
_NEIGHBOUR_CORRELATION = 0.6
# Words in headers and in the names of id columns that say what they name.
_DIMENSION = re.compile(
    r"(?i)(dim(ension)?|emb(ed(ding)?)?|feat(ure)?|comp(onent)?|pix(el)?|col(umn)?|var|latent|"
    r"factor|band|gene|word|item|px|pc|q|(?-i:[a-fv-z]))[-_. ]?[0-9]+"
)
_ITEM = re.compile(
    r"(?i)(sample|subject|participant|patient|person|donor|mouse|animal|cell|barcode|item|image|"
    r"user|date|time|year|gsm|srr|tcga|[0-9]{4}-[0-9]{2}-[0-9]{2}|(?-i:S)[0-9]{1,4}$)"
)
# P01 is a person in a header, but often a protein among the rows.
_ITEM_IN_HEADER = re.compile(f"{_ITEM.pattern}|(?-i:P)[0-9]{{1,3}}$")
_FEATURE = re.compile(
    r"(?i)(gene|symbol|probe|feature|transcript|ensembl|entrez|protein|peptide|metabolite|mirna|"
    r"cpg|otu|asv|taxon|taxa|id_ref|variable|^ens[a-z]*[gpt]0|^cg[0-9]{8}|_at$)"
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
    name: str, header: Collection[str], as_rows: SourceView | None, others: Iterable[SourceView]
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


def is_open(view: SourceView) -> bool:
    """Whether neither the user nor the format has said where the view has its items."""
    return view.request.items is None and view.first.items is None and view.request.wants_values


def refuse_ambiguous_orientation(views: Mapping[str, SourceView]) -> None:
    """Refuse two views whose columns may be the items, as in two assays of the same samples."""
    unsettled = [view for view in views.values() if is_open(view) and view.is_new_table]
    for left, right in combinations(unsettled, 2):
        if _may_have_features_in_rows(left, right):
            raise InputError(f"the layout is in doubt: {_both_readings(left, right)}")


def other_reading(views: Mapping[str, SourceView]) -> str:
    """What to add to a message about rows that do not pair, if the columns might."""
    may_turn = {name: view for name, view in views.items() if is_open(view)}
    for left, right in combinations(may_turn.values(), 2):
        if _shared_names(left, right):
            return f"; {_both_readings(left, right)}"
    unnamed = {name: view for name, view in may_turn.items() if view.first.columns is None}
    if len(unnamed) == len(views) and len({view.rows.spec.width for view in views.values()}) == 1:
        return "; give --items columns if the columns are the items"
    for name, view in unnamed.items():
        if {len(other.rows) for other in views.values() if other is not view} == {
            view.rows.spec.width
        }:
            return f"; give --items {name}=columns if that view's columns are the items"
    return ""


def _shared_names(left: SourceView, right: SourceView) -> list[str]:
    """The names in the left header that the right one has too, unless they name dimensions."""
    names, others = left.first.columns or (), right.first.columns or ()
    if not (names and others) or _most(_DIMENSION, names):
        return []
    found = []
    for spell in (list, _plain_spellings):
        known = set(spell(others))
        found.append([name for name, key in zip(names, spell(names), strict=True) if key in known])
    shared = max(found, key=len)
    return shared if len(shared) >= _FEWEST_NAMES else []


def _plain_spellings(names: Sequence[str]) -> list[str]:
    """Return the names without case, punctuation and any word that all have, as rna in P01_rna."""
    cores = [core.replace("-", "") for core in varying_words(names)]
    # The numbers alone would make image_0 the same as text_0.
    if all(map(str.isdigit, cores)):
        return [re.sub(r"[\W_]", "", name.casefold()) for name in names]
    return cores


def _both_readings(left: SourceView, right: SourceView) -> str:
    if shared := _shared_names(left, right):
        sign = f"have the same names in their headers, such as {listing(shared[-3:])}"
    else:
        sign = "have rows that look like features"
    return (
        f"{left.first.name} and {right.first.name} {sign}; give --items columns if the columns "
        f"are the items, or --items rows if the {len(left.rows):,} rows are"
    )


def _may_have_features_in_rows(left: SourceView, right: SourceView) -> bool:
    """Whether two of the headers, the rows' keys and the values suggest features in rows."""
    views = (left, right)
    if any(_most(_DIMENSION, view.first.columns or ()) for view in views):
        return False
    shared = _shared_names(left, right)
    if any(_has_keys_like(_FEATURE.search, view) for view in views):
        return bool(shared) or all(map(_has_levels_in_rows, views))
    if any(_has_keys_like(_ITEM.match, view) for view in views):
        return False
    if shared:
        return _most(_ITEM_IN_HEADER, shared) or any(map(_has_levels_in_rows, views))
    headers = [view.first.columns or () for view in views]
    are_numbered_alike = not any(headers) and left.rows.spec.width == right.rows.spec.width
    may_be_items = are_numbered_alike or all(_most(_ITEM_IN_HEADER, names) for names in headers)
    has_row_names = all(view.ids is not None and view.ids.dtype.kind != "i" for view in views)
    return may_be_items and has_row_names and all(map(_has_levels_in_rows, views))


def _has_keys_like(matches: Callable[[str], object], view: SourceView) -> bool:
    """Whether the name of the id column matches, or else the first ids do."""
    first_ids = [] if view.ids is None else [*map(str, view.ids[:_FEWEST_NAMES])]
    name = (view.first.id_column or "").strip("'")
    # Omics portals put this word above the genes, to say what the header holds.
    is_named_so = name.casefold() != "sample" and bool(matches(name))
    return is_named_so or (bool(first_ids) and all(map(matches, first_ids)))


def _has_levels_in_rows(view: SourceView) -> bool:
    """Whether each row has a level of its own, as features do, and the columns are much alike."""
    sample = read_columns(view.rows.take(sample_rows(view.rows)), slice(_SAMPLE_COLUMNS))
    n_rows, n_columns = sample.shape
    if n_rows < 2 * _FEWEST_NAMES or n_columns <= _FEWEST_NAMES or not np.ptp(sample):
        return False
    # Ranks, since counts have long tails.
    ranks = pd.Series(sample.ravel()).rank().to_numpy().reshape(sample.shape)
    ranks = (ranks - ranks.mean()) / ranks.std()
    row_means, column_means = ranks.mean(axis=1, keepdims=True), ranks.mean(axis=0)
    rest = ranks - row_means - column_means
    # Neighbouring pixels and wavelengths go together, as samples do not.
    if np.mean(rest[:, 1:] * rest[:, :-1]) > _NEIGHBOUR_CORRELATION * rest.var():
        return False
    # The shares of the variance that the means explain beyond chance.
    of_rows = row_means.var() - rest.var() / n_columns
    of_columns = column_means.var() - rest.var() / n_rows
    # A few correlated columns also give their rows a level.
    return bool(of_rows > max(np.clip(3 / n_columns, 0.03, 0.5), 3 * of_columns))


def _most(pattern: re.Pattern[str], names: Collection[str]) -> bool:
    return 2 * sum(pattern.match(name) is not None for name in names) > len(names)
