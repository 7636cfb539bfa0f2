"""Banks of filters from the covariance of patches. A bank is (filters, size, size)."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from mvdist.errors import InputError
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.decompositions import svd
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.whitening import Spectrum, spectrum

# Relative to the first. Below it, a pair of filters would be chosen by rounding.
_NO_COVARIANCE = 1e-12


def principal_filters(covariance: Covariance, views: Sequence[str], count: int) -> list[Array]:
    """Each view's leading principal directions."""
    leading = [own.axes[:, :count] for own in _spectra(covariance, views, count)]
    return [as_bank(axes * leading_signs(axes)) for axes in leading]


def canonical_filters(
    covariance: Covariance, views: Sequence[str], count: int, shrinkage: float
) -> list[Array]:
    """Two views' leading canonical directions, each covariance shrunk to its mean variance."""
    whitening = []
    for own in _spectra(covariance, views, count):
        mean_variance = own.variances.sum() / len(own.axes)
        shrunk = (1 - shrinkage) * own.variances + shrinkage * mean_variance
        whitening.append(own.axes / np.sqrt(shrunk))
    left, values, right = svd(whitening[0].T @ covariance.block(0, 1) @ whitening[1])
    if (found := int((values > _NO_COVARIANCE * values[0]).sum())) < count:
        raise InputError(
            f"the views' patches vary together in only {found} directions, and n_filters asks "
            f"for {count}; use fewer filters, or PCANet"
        )
    weights = whitening[0] @ left[:, :count], whitening[1] @ right[:count].T
    return [as_bank(own * leading_signs(weights[0])) for own in weights]


def as_bank(weights: Array) -> Array:
    """Columns of weights as square filters of unit length."""
    size = isqrt(len(weights))
    return (weights / np.linalg.norm(weights, axis=0)).T.reshape(-1, size, size).copy()


def _spectra(covariance: Covariance, views: Sequence[str], count: int) -> list[Spectrum]:
    spectra = [
        spectrum(covariance.block(index, index), np.ones(width))
        for index, width in enumerate(covariance.widths)
    ]
    for view, own in zip(views, spectra, strict=True):
        if own.rank < count:
            found = f"vary in only {own.rank} directions" if own.rank else "are constant"
            raise InputError(
                f"the patches of view {view!r} {found}, and n_filters asks for "
                f"{count}; use fewer filters, or images with more in them"
            )
    return spectra
