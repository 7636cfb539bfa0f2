"""What a reader must know about the rows and the fit before trusting a test or an interval."""

from mvdist.inference.resampled_rows import ResampledRows
from mvdist.model.agreement import CLUSTER_CORRELATIONS, JOINT_CORRELATIONS
from mvdist.model.review.cautions import describe_cautions
from mvdist.model.review.components import find_run_cautions
from mvdist.model.review.private import private_components
from mvdist.model.shared_space import SharedSpace


def notes_on_fit(rows: ResampledRows) -> list[str]:
    """Return sentences on the rows' design, the model's cautions, and its pairs of views.

    A component that is only each row's total, say, is significant all the same.
    """
    model = rows.model
    of_runs = find_run_cautions(model.fitted_, model.linked_pairs_, rows.corpus, rows.tested.corpus)
    cautions = describe_cautions([*model.cautions_, *of_runs])
    return [*rows.design.describe(), *cautions, *_describe_pairs(model)]


def _describe_pairs(model: SharedSpace) -> list[str]:
    """Name each component's strongest pair, which the mean over several pairs would hide."""
    if model.fitted_.is_by_cluster:
        return [CLUSTER_CORRELATIONS, "A p-value takes all rows alike, and can miss a component."]
    if len(model.linked_pairs_) < 2:
        return []
    if model.fitted_.is_joint:
        return [JOINT_CORRELATIONS]
    table = model.pair_correlations_.dropna(subset="training")
    linked = table[table.index.droplevel("component").isin(model.linked_pairs_)]
    linked = linked.drop(list(private_components(model.fitted_)), level="component")
    sentences = ["The table's correlations are means over the pairs of views."]
    for pair in linked["training"].abs().groupby("component").idxmax():
        (first, second, component), figures = pair, linked.loc[pair].dropna()
        held_out = f" and {figures['held_out']:.2f} held out" if "held_out" in figures else ""
        sentences.append(
            f"Component {component} is strongest between {first!r} and {second!r}: "
            f"{figures['training']:.2f} in training{held_out}."
        )
    return sentences
