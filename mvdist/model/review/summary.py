"""The correlations and the notes that a summary, a command and a report show of a model."""

from shutil import get_terminal_size
from typing import TYPE_CHECKING, Any

import pandas as pd

from mvdist.arrays import Array
from mvdist.model.agreement import CLUSTER_CORRELATIONS, JOINT_CORRELATIONS
from mvdist.model.display import fit_notes, notes_as_html
from mvdist.model.review.private import describe_private

if TYPE_CHECKING:
    from mvdist.model.interpreting import Interpretable

_DECIMALS = 3
# Where the output is no terminal.
_WIDTH_OF_A_FILE = 120


class Summary(pd.DataFrame):
    """A DataFrame that shows the sentences in `attrs["notes"]` below its rows."""

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def __repr__(self) -> str:
        # In a terminal, pandas would cut the middle columns.
        width = get_terminal_size(fallback=(_WIDTH_OF_A_FILE, 24)).columns
        with pd.option_context("display.max_columns", None, "display.width", width):
            table = repr(pd.DataFrame(self).round(_DECIMALS))
        return "\n".join([table, *self.attrs.get("notes", ())])

    def _repr_html_(self) -> Any:
        return f"{super()._repr_html_() or ''}{notes_as_html(self.attrs.get('notes', ()))}"


def notes_on(model: "Interpretable") -> list[str]:
    """Return sentences on what ties the rows together, and on the components."""
    notes = fit_notes(model.fitted_)
    if model.fitted_.is_joint:
        notes.append(JOINT_CORRELATIONS)
    if model.fitted_.is_by_cluster:
        notes.append(CLUSTER_CORRELATIONS)
    if model.tags.finds_components and model.fitted_.details.get("more_would_hold"):
        notes.append(
            "More components would hold on held-out rows; n_components='auto' (-k auto) keeps all "
            "that help."
        )
    return notes


def correlation_columns(model: "Interpretable") -> dict[tuple[str, str], Array]:
    """Return the columns of a summary: each linked pair's, if there are several, then the mean."""
    columns, held_out, validated = {}, model.held_out_, model.fitted_.cv_correlations
    kind = "cross-validated" if held_out.correlations is validated else "held out"
    if len(model.fitted_.maps) > 2 and model.n_components_:
        table = model.pair_correlations_
        for first, second in model.linked_pairs_:
            of_pair = table.loc[first, second]
            columns[f"{first} and {second}", "training"] = of_pair["training"].to_numpy()
            if held_out.by_pair is not None:
                columns[f"{first} and {second}", kind] = of_pair["held_out"].to_numpy()
    columns["correlation", "training"] = model.correlations_
    if validated is not None:
        columns["correlation", "cross-validated"] = validated
    if held_out.correlations is not None:
        columns["correlation", kind] = held_out.correlations
    return columns


def summary_notes(model: "Interpretable") -> list[str]:
    """Return the sentences below a summary. Plain cross-validation needs none."""
    held_out, notes = model.held_out_, [*notes_on(model), *describe_private(model.fitted_)]
    if len(model.linked_pairs_) > 1:
        notes.append("The columns under 'correlation' are means over the pairs of views.")
    is_plain = held_out.correlations is not None and (
        held_out.correlations is model.fitted_.cv_correlations
    )
    return notes if is_plain else [*notes, held_out.basis]
