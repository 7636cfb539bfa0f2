"""A finding in one sentence."""

from collections.abc import Sequence

import pandas as pd

from mvdist.inference.estimates import LEVEL

_MOST_NAMED_PAIRS = 3


def components_headline(
    table: pd.DataFrame, pairs: pd.DataFrame | None, private: Sequence[int] = ()
) -> str:
    """Return a sentence on a `Finding`'s `components`, and on the `pairs` in which they hold.

    The components with the numbers in `private` have no correlation, so they are counted apart.
    """
    if not private:
        return _what_holds(table, pairs, "component")
    if len(private) == len(table):
        return "The views share no component: each is private to one view."
    pairs = None if pairs is None else pairs.drop(list(private), level="component")
    return (
        f"{_what_holds(table.drop(list(private)), pairs, 'shared component')} "
        f"{len(private)} more {'are' if len(private) > 1 else 'is'} private to one view."
    )


def _what_holds(table: pd.DataFrame, pairs: pd.DataFrame | None, noun: str) -> str:
    strengths, count, where = table["held_out"][table["holds"]], len(table), ""
    if strengths.empty:
        subject = f"None of the {count} {noun}s is" if count > 1 else f"The {noun} is not"
        return f"{subject} shown to hold on held-out rows."
    if pairs is not None and pairs["holds"].sum() < len(strengths) * len(pairs) / count:
        # A mean over all the pairs would hide a factor that only two views share.
        holding = pairs[pairs["holds"]]
        strengths = holding["held_out"].groupby("component").mean()
        where = _between(holding.index.droplevel("component").unique())
    highest, lowest = f"{strengths.max():.2f}", f"{strengths.min():.2f}"
    if len(strengths) == 1:
        subject = f"1 of {count} {noun}s" if count > 1 else f"The {noun}"
        return f"{subject} holds on held-out rows, with a correlation of {highest}{where}."
    subject = f"{len(strengths)} of {count}" if len(strengths) < count else f"All {count}"
    span = f"from {highest} to {lowest}" if highest != lowest else f"of {highest}"
    subject = "Both" if subject == "All 2" else subject
    return f"{subject} {noun}s hold on held-out rows, with correlations {span}{where}."


def _between(pairs: pd.Index) -> str:
    if len(pairs) > _MOST_NAMED_PAIRS:
        return ", in the pairs of views where that is shown"
    return ", or".join(f" between {first} and {second}" for first, second in pairs)


def accuracy_headline(figures: pd.Series) -> str:
    """Return a sentence on a `Finding`'s `accuracy`."""
    relation = "against" if figures["pvalue"] <= LEVEL else "which is not shown to beat"
    return (
        f"The accuracy on held-out rows is {figures['accuracy']:.1%}, {relation} "
        f"{figures['chance']:.1%} by chance."
    )
