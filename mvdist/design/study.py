"""`StudyDesign`: what ties the rows of a study together, beyond the groups that were given."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.design.batches import RegressedBatches, find_regressed_batches
from mvdist.design.by_id import ById
from mvdist.design.columns import basis_of, some_columns
from mvdist.design.near_copies import NearCopies, find_near_copies
from mvdist.design.series import Series, find_series
from mvdist.design.stretches import Stretches
from mvdist.design.units import independent_units
from mvdist.errors import InputError
from mvdist.records import storable

# Near copies are sought among this many rows, at a cost that grows with its square.
MOST_COMPARED_ROWS = 50_000
# A series is sought in this many rows, and batches only if there are no more.
MOST_ORDERED_ROWS = 2000


@storable("study_design")
@dataclass(frozen=True, eq=False)
class StudyDesign:
    """What was found in the rows. Each attribute may be None, and the design is false if all are.

    Attributes
    ----------
    near_copies : NearCopies
        Rows that are copies up to rounding or in some of their views, or technical replicates.
    series : Series
        The dependence of consecutive rows.
    batches : RegressedBatches
        Batches or covariates that were regressed out of the views beforehand.
    stretches : Stretches
        How a fit cuts the series into folds.
    separates : bool
        Whether a fit is itself a fold of a cross-validation, and so must separate the stretches.
    """

    near_copies: NearCopies | None = None
    series: Series | None = None
    batches: RegressedBatches | None = None
    stretches: Stretches | None = None
    separates: bool = False

    @property
    def short_stretches(self) -> Stretches | None:
        """The stretches, if a cross-validation has to separate them."""
        return self.stretches if self.stretches and self.stretches.are_short else None

    def grouped(self, rows: Block) -> Block:
        """Return the rows with each set of near copies as a group, joined with any given ones."""
        return self.near_copies.grouped(rows) if self.near_copies else rows

    def with_units(self, rows: Block) -> Block:
        """Return the rows `grouped`, or with no groups if the stretches keep those whole."""
        is_listed = self.stretches is not None and isinstance(self.stretches.places, ById)
        if is_listed and self.series and self.series.has_units:
            return replace(rows, groups=None)
        return self.grouped(rows)

    def for_model(self) -> "StudyDesign":
        """Return the design that a model may keep, without any row's batch or covariates."""
        if not self.batches:
            return self
        no_rows = ById(np.zeros(1, np.uint64), np.zeros((1, self.batches.rank)))
        return replace(self, batches=RegressedBatches(no_rows))

    def describe(self) -> list[str]:
        """Return a few sentences on each finding, which say what was done about it."""
        findings = []
        if copies := self.near_copies:
            findings.append(
                f"{copies.n_rows:,} rows are near copies of each other, in {copies.n_sets:,} "
                f"set{'s' * (copies.n_sets > 1)}, so each set is treated as a group."
            )
        if series := self.series:
            findings.append(_SERIES[series.evidence].format(series.dependence_length))
        if batches := self.batches:
            findings.append(
                f"The views share {batches.rank:,} constraint{'s' * (batches.rank > 1)} on their "
                "rows, as regressing out batches or covariates leaves, so those are treated as "
                "confounds. New rows need nothing extra."
            )
        return findings

    def __bool__(self) -> bool:
        return bool(self.near_copies or self.series or self.batches)

    def __str__(self) -> str:
        return "\n".join(self.describe()) or "No dependence between the rows was found."

    def __repr__(self) -> str:
        return f"<StudyDesign: {' '.join(str(self).splitlines())}>"


_SERIES = {
    "given": "The rows are a series (ordered=True) with a dependence length of about {:,}, so "
    "consecutive rows are held out together.",
    "found": "The rows are a series with a dependence length of about {:,}, so consecutive rows "
    "are held out together. If their order means nothing, give ordered=False (--no-ordered).",
    "unsure": "The rows drift from first to last, which may be a trend or only their sorting. To "
    "be safe they are treated as a series. If their order means nothing, give ordered=False "
    "(--no-ordered).",
}


def find_design(
    rows: Block, confounds: str | None = None, ordered: bool | None = None, *, is_whole: bool = True
) -> StudyDesign:
    """Find how some rows in memory depend on each other.

    Parameters
    ----------
    rows : Block
        The rows in their order, with any groups and labels. Only the first of very many are
        inspected, and those that lack a view only for copies.
    confounds : str, optional
        The view of confounds. What they explain is no finding.
    ordered : bool, optional
        Whether the rows are a series. By default that is found out.
    is_whole : bool, default=True
        Whether these are all the rows. Regressed batches are constraints on all, so none are sought
        in a part.

    Returns
    -------
    StudyDesign
    """
    check_ordered(ordered)
    views = [view for view in rows.values if view != confounds]
    given_series = Series(1, "given") if ordered else None
    if len(rows) < 2 or len(views) < 2:
        return StudyDesign(series=given_series)
    compared = rows.take(slice(MOST_COMPARED_ROWS)).with_digests()
    rows = compared.complete()
    if len(rows) < 2:
        return StudyDesign(find_near_copies(compared, views, None), given_series)
    known = _known(rows, confounds)
    copies = find_near_copies(compared, views, known)
    first = StudyDesign(copies).grouped(rows.take(slice(MOST_ORDERED_ROWS)))
    units, series, batches = independent_units(first, views), None, None
    if len(first) < len(rows):
        known = _known(first, confounds)
    elif is_whole:
        batches = find_regressed_batches(rows, views, known, units)
    if ordered is None or ordered:
        series = find_series(first, views, known, units, given=bool(ordered))
    return StudyDesign(copies, series, batches)


def check_ordered(ordered: object) -> None:
    """Raise unless this is a value that `ordered=` takes."""
    if not (ordered is None or isinstance(ordered, bool | np.bool_)):
        raise InputError(
            "ordered must be True for a series, False for rows whose order means nothing, or None "
            f"to find out, got {ordered!r}"
        )


def _known(rows: Block, confounds: str | None) -> Array | None:
    return None if confounds is None else basis_of(some_columns(rows.values[confounds], len(rows)))
