"""Read the kept.bin and profile.bin that mvdist 0.2 wrote.

Their JSON has lists that start with a tag, and names each record by its module and class. It is
rewritten here into the serialiser's form, so no class of that release has to exist.
"""

from typing import Any

from mvdist.errors import InputError

_STABLE_NAMES = {
    "mvdist.features.banks.Bank": "bank",
    "mvdist.features.banks.Factor": "factor",
    "mvdist.features.kernels.Kernel": "kernel",
    "mvdist.features.kernels.KernelColumns": "kernel_columns",
    "mvdist.features.maps.Projection": "projection",
    "mvdist.features.maps.Rescale": "rescale",
    "mvdist.features.maps.ScaleColumns": "scale_columns",
    "mvdist.features.nystroem.Damping": "damping",
    "mvdist.features.nystroem.Nystroem": "nystroem",
    "mvdist.methods.kernel_classifiers.design.Design": "kernel_banks",
    "mvdist.retraining.class_faults.ClassProfile": "class_profile",
    "mvdist.retraining.faults.Profile": "profile",
    "mvdist.retraining.incremental.Choice": "choice",
    "mvdist.retraining.measures.Yardstick": "reference_statistics",
    "mvdist.solvers.margin_sums.Output": "bank_output",
}


def upgrade_header(header: Any) -> Any:
    """Return a file's first line of JSON as the serialiser writes it, whichever release did."""
    if not isinstance(header, list):
        return header
    label, _, tree = header
    value = _upgraded(tree)
    return {"label": label, "value": _by_name(value) if label == "kept.bin" else value}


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
            if f"{module}.{name}" not in _STABLE_NAMES:
                raise InputError(f"it holds a {module}.{name}, which no release has stored there")
            return {_STABLE_NAMES[f"{module}.{name}"]: dict(fields["dict"])}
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
