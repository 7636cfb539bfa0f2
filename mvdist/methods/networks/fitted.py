"""The fitted model of an image network: its filters, and a linear classifier of its features."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError, listing
from mvdist.methods.networks.counting import Extremes, Ranges
from mvdist.methods.networks.histograms import Network
from mvdist.model.calibration import Calibration
from mvdist.model.decider import Decider, Rule
from mvdist.model.decision_rule import DecisionRule

# As a share of the highest pixel: further below 0 than resampling an image can ring.
_FAR_BELOW = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworkRule(DecisionRule):
    """Decides a row that has every view. After a fit without labels it has no classes.

    Attributes
    ----------
    network : Network
        From images to features.
    ranges : dict
        The lowest and highest training pixel of each view.
    coef : ndarray of shape (classes, features)
        Its product with the features is each class's decision value.
    n_iter, n_batches : int
        The classifier's rounds, and the batches in each.
    calibration : Calibration, optional
        From decision values to probabilities. Models of release 0.2.0 have none.
    """

    network: Network
    ranges: Ranges
    coef: NDArray[np.float32]
    n_iter: int = 0
    n_batches: int = 0
    calibration: Calibration | None = None

    def rule(self) -> Rule:
        if not len(self.classes):
            raise InputError(
                "this network was fitted without labels, so it can only transform; fit it with y, "
                "or to a folder with a subfolder for each class"
            )
        return partial(_decisions, self.network, self.coef, self.ranges)

    def probability_rule(self) -> Rule:
        rule = self.rule()
        if self.calibration is None:
            raise InputError("this model was saved without probabilities; fit it again")
        return partial(_probabilities, rule, self.calibration)

    def decider(self, corpus: Corpus) -> Decider:
        self.require_every_view(corpus)
        return super().decider(corpus)

    def require_every_view(self, corpus: Corpus) -> None:
        """Raise unless the corpus has each of the fitted views, with images of the same size."""
        if missing := [view for view in self.views if view not in corpus.views]:
            raise InputError(
                f"the network needs all of its views {listing(self.views)}, but "
                f"{listing(missing)} was not given"
            )
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        for view, spec in self.views.items():
            spec.order_of(corpus.views[view], view)

    def findings(self) -> dict[str, Any]:
        network = self.network
        (height, width), (down, across) = network.window, network.stride
        return {
            "filters": {
                f"stage {index}": f"{len(bank)} of {bank.shape[1]}x{bank.shape[2]}"
                for index, bank in enumerate(next(iter(network.banks.values())), 1)
            },
            "blocks": f"{width}x{height}, {across} apart across and {down} down",
            "mean removal": network.mean_removal,
            "features": network.width,
            "classifier": {"rounds": self.n_iter, "batches": self.n_batches}
            if len(self.classes)
            else "none, as there were no labels",
        }


def _decisions(network: Network, coef: NDArray[np.float32], ranges: Ranges, block: Block) -> Array:
    """Return the decision values (rows, classes), which are NaN for a row that lacks a view."""
    # The codes ignore the pixels' scale but, for the zeros round an image, not their offset.
    for view, (low, high) in Extremes().summarise(block).items():
        if ranges[view][0] == 0 and low < -_FAR_BELOW * high:
            raise InputError(
                f"view {view!r} has pixels down to {low:.3g}, but the training images had none "
                "below 0; give the images without centring them"
            )
    decisions = np.full((len(block), len(coef)), np.nan)
    if block.values.keys() < network.banks.keys():
        return decisions
    if products := [rows @ coef.T for rows in network.in_slices(block.complete())]:
        decisions[block.is_complete()] = np.concatenate(products)
    return decisions


def _probabilities(rule: Rule, calibration: Calibration, block: Block) -> Array:
    return calibration(rule(block))
