"""Matplotlib plots. Each draws on the axes `ax`, or on new ones, and returns them."""

from mvdist.evaluation.filter_plot import filters
from mvdist.evaluation.plot_fit import correlations, shrinkage_path
from mvdist.evaluation.plot_loadings import correlation_circle, top_loadings
from mvdist.evaluation.plot_rows import overlap, scores

__all__ = [
    "correlation_circle",
    "correlations",
    "filters",
    "overlap",
    "scores",
    "shrinkage_path",
    "top_loadings",
]
