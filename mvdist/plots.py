"""Matplotlib plots. Each draws on the axes `ax`, or on new ones, and returns them."""

from mvdist.reporting.plot_filters import filters
from mvdist.reporting.plot_fit import correlations, shrinkage_path
from mvdist.reporting.plot_loadings import correlation_circle, top_loadings
from mvdist.reporting.plot_rows import overlap, scores

__all__ = [
    "correlation_circle",
    "correlations",
    "filters",
    "overlap",
    "scores",
    "shrinkage_path",
    "top_loadings",
]
