"""The `keep` parameter, which says how many columns each component selects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mvdist.errors import InputError
from mvdist.model.parameters import per_view, positive_integer

Counts = tuple[int, ...]
# In place of a count that held-out rows are to choose.
TO_CHOOSE = 0


def kept_counts(
    keep: Any, widths: Mapping[str, int], n_components: int, *, auto: bool = False
) -> dict[str, Counts | None]:
    """Return, for each view, a count for each component, or None where `keep` is None.

    `keep` is one value, or a list or dict with one for each view. A view's value is one count for
    all components, or a list with one for each. If `auto`, it may also be "auto".
    """

    def check(name: str, value: Any) -> Counts | None:
        if value is None:
            return None
        if auto and isinstance(value, str) and value == "auto":
            return (TO_CHOOSE,) * n_components
        counts = list(value) if np.ndim(value) == 1 else [value] * n_components
        if len(counts) < n_components:
            raise InputError(
                f"keep needs a count for each of the {n_components} components, or one for all, "
                f"got {value!r}"
            )
        return tuple(positive_integer(name, count) for count in counts[:n_components])

    by_view = per_view(
        "keep", keep.tolist() if isinstance(keep, np.ndarray) else keep, widths, check
    )
    for view, counts in by_view.items():
        if counts and max(counts) > widths[view]:
            raise InputError(
                f"keep must be at most {widths[view]} for view {view!r}, which has no more "
                f"columns, got {max(counts)}"
            )
    return by_view


def n_listed(keep: Any) -> int | None:
    """Return for how many components `keep` lists counts, or None if no view has a list."""
    values = keep.values() if isinstance(keep, Mapping) else keep if np.iterable(keep) else ()
    return min((len(value) for value in values if np.ndim(value) == 1), default=None)
