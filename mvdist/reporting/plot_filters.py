"""A picture of an image network's filters."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from mvdist.errors import InputError
from mvdist.model.classifier import Classifier

# Of a filter's side.
_GAP = 0.12


def filters(model: Classifier, ax: Axes | None = None) -> Axes:
    """Draw a row of filters for each stage and view, each scaled to its largest weight.

    Red is a positive weight and blue a negative one.

    Parameters
    ----------
    model : CCANet, PCANet or RandNet
        A fitted image network.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    if not hasattr(model, "filters_"):
        raise InputError(
            f"a {type(model).__name__} has no filters; CCANet, PCANet and RandNet have them"
        )
    by_view = model.filters_
    banks = {
        f"{view}, stage {number}": bank
        for number, stage in enumerate(zip(*by_view.values(), strict=True), 1)
        for view, bank in zip(by_view, stage, strict=True)
    }
    longest = max(map(len, banks.values()))
    if ax is None:
        from matplotlib import pyplot

        size = (min(16, 2 + 0.7 * longest), 1 + 0.7 * len(banks))
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    half = (1 - _GAP) / 2
    for row, bank in enumerate(banks.values()):
        for number, weights in enumerate(bank, 1):
            extent = (number - half, number + half, row + half, row - half)
            scaled = weights / np.abs(weights).max()
            ax.imshow(scaled, "RdBu_r", vmin=-1, vmax=1, extent=extent, interpolation="nearest")
    ax.set_xticks(range(1, longest + 1))
    # A view's name is text, whatever dollar signs it has.
    ax.set_yticks(range(len(banks)), list(banks), parse_math=False)
    ax.set(xlim=(0.5, longest + 0.5), ylim=(len(banks) - 0.5, -0.5), xlabel="filter")
    ax.set_title(f"{type(model).__name__}'s filters")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
