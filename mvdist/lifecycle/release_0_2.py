"""Read the kept.bin and profile.bin that mvdist 0.2 wrote.

Their JSON has lists that start with a tag, and names each record by its module and class. It is
rewritten here into the serialiser's form, so no class of that release has to exist.
"""

from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.lifecycle.lineage import is_same_job
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.saved_models import load_model
from mvdist.model.decision_rule import DecisionRule
from mvdist.reductions.classes import ClassCounts
from mvdist.storage.documents import Document

# By their paths within the package, as it was laid out in 0.2.
_STABLE_NAMES = {
    "features.banks.Bank": "bank",
    "features.banks.Factor": "factor",
    "features.kernels.Kernel": "kernel",
    "features.kernels.KernelColumns": "kernel_columns",
    "features.maps.Projection": "projection",
    "features.maps.Rescale": "rescale",
    "features.maps.ScaleColumns": "scale_columns",
    "features.nystroem.Damping": "damping",
    "features.nystroem.Nystroem": "nystroem",
    "methods.kernel_classifiers.design.Design": "kernel_banks",
    "retraining.class_faults.ClassProfile": "class_profile",
    "retraining.faults.Profile": "profile",
    "retraining.incremental.Choice": "choice",
    "retraining.measures.Yardstick": "reference_statistics",
    "solvers.margin_sums.Output": "bank_output",
}


def upgrade_header(header: Any) -> Any:
    """Return a file's first line of JSON as the serialiser writes it, whichever release did."""
    if not isinstance(header, list):
        return header
    label, _, tree = header
    value = _upgraded(tree)
    return {"label": label, "value": _by_name(value) if label == "kept.bin" else value}


def choices_still_apply(
    registry: Registry, lineage: Document, training: Corpus, version: Version
) -> bool:
    """Return whether a version of 0.2 has the job, columns and classes of the coming fit."""
    if not is_same_job(version.record, lineage):
        return False
    fitted = load_model(registry.root.url, version.number).fitted_
    columns_then, columns_now = (
        {view: spec.column_names for view, spec in specs.items()}
        for specs in (fitted.views, training.views)
    )
    if columns_then != columns_now or not isinstance(fitted, DecisionRule):
        return columns_then == columns_now
    views, decider = list(training.views), fitted.decider(training)
    counts = reduce(training, views, ClassCounts(views), "Counting classes")
    # A kernel classifier has landmarks for the views that show two classes or more.
    n_classes = sum((by_view[:-1] > 0 for by_view in counts.values()), np.zeros(len(views)))
    used = {view for view, count in zip(views, n_classes, strict=True) if count > 1}
    return (set(counts), used) == (set(decider.classes), set(decider.views))


def _upgraded(tree: Any) -> Any:
    if not isinstance(tree, list):
        return tree
    tag, *parts = tree
    parts = [_upgraded(part) for part in parts]
    match tag:
        case "list":
            return parts
        case "dict":
            return {"dict": [item["tuple"] for item in parts]}
        case "array":
            return {"array": f"array{parts[0]}"}
        case "record":
            module, name, fields = parts
            path = f"{module}.{name}".removeprefix("mvdist.")
            if path not in _STABLE_NAMES:
                raise InputError(f"it holds a {module}.{name}, which no release has stored there")
            return {_STABLE_NAMES[path]: dict(fields["dict"])}
        case "tuple" | "scalar" | "csr":
            return {tag: parts}
    raise InputError(f"it holds a {tag!r}, which no release has stored there")


def _by_name(choices: Any) -> Any:
    """Put each choice under the name that fits now ask for, which its value's form gives away.

    0.2's keys were hashes of classes that are gone. Its choice of precision is left out, as that is
    now made otherwise and changes results only by rounding.
    """
    named = {}
    for _, choice in choices["dict"]:
        match choice["choice"]["value"]:
            case {"tuple": _}:
                named["landmarks"] = choice
            case {"kernel_banks": _}:
                named["kernel_banks"] = choice
            case list():
                # They were tuned for those banks, so they hold for as long as the banks' rows do.
                choice["choice"]["rows"] = named["kernel_banks"]["choice"]["rows"]
                named["ridges"] = choice
    return {"dict": [list(item) for item in named.items()]}
