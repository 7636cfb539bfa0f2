"""Learning a network's filters, stage by stage. A bank of filters is (filters, size, size)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np

from mvdist.arrays import Array
from mvdist.errors import InputError
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.decompositions import svd
from mvdist.linalg.moments import Moments
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.whitening import Spectrum, spectrum
from mvdist.methods.networks.architecture import Architecture
from mvdist.methods.networks.histograms import Network
from mvdist.methods.networks.patch_moments import PatchMoments

# Relative to the first. Below it, a pair of filters would be chosen by rounding.
_NO_COVARIANCE = 1e-12


@dataclass(frozen=True)
class Stage:
    """What a method knows of a stage when it chooses that stage's filters.

    `patches` is the reduction of the stage's input, and `summarise` runs it on the rows.
    """

    index: int
    n_filters: int
    seed: int
    patches: PatchMoments
    summarise: Callable[[PatchMoments], Moments]

    @property
    def views(self) -> list[str]:
        return list(self.patches.earlier)

    def covariance(self) -> Covariance:
        """Return the covariance of the views' patches side by side. It costs a pass."""
        return self.summarise(self.patches).covariance([self.patches.size**2] * len(self.views))


# Gives a stage's bank for each view.
ChooseFilters = Callable[[Stage], list[Array]]


def learn_network(
    architecture: Architecture,
    choose_filters: ChooseFilters,
    summarise: Callable[[PatchMoments], Moments],
    seed: int,
) -> Network:
    """Return a network whose stages are chosen in turn, each on the output of those before it."""
    banks: dict[str, list[Array]] = {view: [] for view in architecture.views}
    for index, (n_filters, size) in enumerate(architecture.stages):
        patches = PatchMoments(banks, architecture.shape, size, architecture.mean_removal)
        chosen = choose_filters(Stage(index, n_filters, seed, patches, summarise))
        banks = {view: [*banks[view], bank] for view, bank in zip(banks, chosen, strict=True)}
    return architecture.with_banks(banks)


def principal_filters(covariance: Covariance, views: Sequence[str], count: int) -> list[Array]:
    """Return a bank of each view's `count` leading principal axes, from the patches' covariance."""
    leading = [principal.axes[:, :count] for principal in _spectra(covariance, views, count)]
    return [as_bank(axes * leading_signs(axes)) for axes in leading]


def canonical_filters(
    covariance: Covariance, views: Sequence[str], count: int, shrinkage: float
) -> list[Array]:
    """Return two views' banks of leading canonical directions, from the patches' covariance.

    Each view's covariance is first shrunk towards its mean variance.
    """
    whitening = []
    for principal in _spectra(covariance, views, count):
        mean_variance = principal.variances.sum() / len(principal.axes)
        shrunk = (1 - shrinkage) * principal.variances + shrinkage * mean_variance
        whitening.append(principal.axes / np.sqrt(shrunk))
    left, values, right = svd(whitening[0].T @ covariance.block(0, 1) @ whitening[1])
    if (found := int((values > _NO_COVARIANCE * values[0]).sum())) < count:
        raise InputError(
            f"the views' patches vary together in only {found} directions, and n_filters asks "
            f"for {count}; use fewer filters, or PCANet"
        )
    weights = whitening[0] @ left[:, :count], whitening[1] @ right[:count].T
    return [as_bank(columns * leading_signs(weights[0])) for columns in weights]


def as_bank(weights: Array) -> Array:
    """Return columns of weights (pixels, filters) as square filters of unit length."""
    size = isqrt(len(weights))
    return (weights / np.linalg.norm(weights, axis=0)).T.reshape(-1, size, size).copy()


def _spectra(covariance: Covariance, views: Sequence[str], count: int) -> list[Spectrum]:
    spectra = [
        spectrum(covariance.block(index, index), np.ones(width))
        for index, width in enumerate(covariance.widths)
    ]
    for view, principal in zip(views, spectra, strict=True):
        if principal.rank < count:
            found = (
                f"vary in only {principal.rank} directions" if principal.rank else "are constant"
            )
            raise InputError(
                f"the patches of view {view!r} {found}, and n_filters asks for "
                f"{count}; use fewer filters, or images with more in them"
            )
    return spectra
