"""Whether the views' graphs have anything in common, beyond what unrelated rows would show."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy.stats import chi2

from mvdist.arrays import Mask
from mvdist.design.columns import basis_of
from mvdist.methods.clustering.spectra import Spectrum

# How often two or more unrelated views pass for related.
_CHANCE = 0.01


def are_unrelated(spectra: Mapping[str, Spectrum], present: Mapping[str, Mask]) -> bool:
    """Return whether no two views' eigenvectors correlate more than by chance.

    The test is Pillai's, on the rows that have both views. The eigenvectors must come from each
    view alone. If no two views share enough rows to tell, the answer is False.
    """
    pvalues = []
    for pair in combinations(spectra, 2):
        has_both = present[pair[0]] & present[pair[1]]
        vectors = [spectra[view].vectors[has_both] for view in pair]
        if has_both.sum() > sum(of_view.shape[1] for of_view in vectors) + 1:
            correlations = basis_of(vectors[0]).T @ basis_of(vectors[1])
            statistic = (has_both.sum() - 1) * np.square(correlations).sum()
            pvalues.append(chi2.sf(statistic, max(1, correlations.size)))
    return bool(pvalues) and min(pvalues) * len(pvalues) > _CHANCE
