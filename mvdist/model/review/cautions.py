"""The record of a component that rests on very little, and the words for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mvdist.errors import listing
from mvdist.records import storable

_REMEDIES = {
    "rows": "Such a component says little about the other rows. Check those named, and mend or "
    "remove any that are wrong. If they are only long documents or large counts, fit with "
    "preprocess='tfidf' for text or 'pearson_residuals' for counts.",
    "columns": "If such columns are one measurement, such as an id or an age, remove it from the "
    "views or give it as a confound.",
    "totals": "If the totals are only sequencing depth or a document's length, fit with "
    "preprocess='pearson_residuals' for counts, 'tfidf' for text or 'clr' for compositions.",
    "codes": "If such a number stands for a missing value, replace it with NaN and fit again: "
    "views with gaps in the same rows correlate through the code alone.",
    "runs": "If the runs are subjects or batches, their means agree by chance, and no held-out "
    "correlation or p-value holds until you give them as groups. If they are classes, all is well.",
}


@storable("caution")
@dataclass(frozen=True)
class Caution:
    """A component whose correlation has a narrow cause. `str` gives it in a sentence.

    Attributes
    ----------
    component : int
        Counted from 1, as in `summary`.
    kind : {"rows", "columns", "totals", "codes", "runs"}
        Whether it rests on a handful of rows, on one column of each view, on each row's total, on
        cells with a code such as -999, or on the means of a few runs of consecutive rows.
    views : tuple of str
        The two views whose scores were examined: those that correlate most.
    names : tuple
        The ids of the rows, the most influential first; or the column of each view; or nothing; or
        the codes; or the id of each run's first row among those examined.
    strength : float
        The rows' share of the scores' covariance; or the correlation between the columns; or the
        lower of the two views' correlations between score and total; or the codes' share of a
        score's variance; or the runs' share of the scores' covariance.
    """

    component: int
    kind: Literal["rows", "columns", "totals", "codes", "runs"]
    views: tuple[str, str]
    names: tuple[Any, ...]
    strength: float

    def __str__(self) -> str:
        subject, (first, second) = f"Component {self.component}", self.views
        if self.kind == "rows":
            count = len(self.names)
            rows = f"{count} rows, which give" if count > 1 else "1 row, which gives"
            return (
                f"{subject} rests on {rows} {self.strength:.0%} of the covariance between "
                f"{first!r} and {second!r}: {listing(self.names, count)}."
            )
        if self.kind == "columns":
            return (
                f"{subject} is one column against one column: {self.names[0]!r} of {first!r} and "
                f"{self.names[1]!r} of {second!r} correlate at {self.strength:.3f}."
            )
        if self.kind == "codes":
            codes = " or ".join(f"{code:.10g}" for code in self.names)
            return (
                f"{subject} rests on cells that equal {codes}, which give {self.strength:.0%} of "
                f"the variance of its score in {first!r} or {second!r}."
            )
        if self.kind == "runs":
            return (
                f"{subject} rests on the means of {len(self.names)} runs of consecutive rows, "
                f"within which {first!r} and {second!r} seem unrelated."
            )
        return (
            f"{subject} is little more than each row's total: in both {first!r} and {second!r}, "
            f"its score correlates at {self.strength:.2f} or more with the sum of the row."
        )


def describe_cautions(cautions: Sequence[Caution]) -> list[str]:
    """Return a sentence on each caution. Those of a kind come together, before their remedy."""
    sentences = []
    for kind in dict.fromkeys(caution.kind for caution in cautions):
        sentences += [str(caution) for caution in cautions if caution.kind == kind]
        sentences.append(_REMEDIES[kind])
    return sentences
