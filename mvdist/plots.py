"""Matplotlib plots. Each draws on the axes `ax`, or on new ones, and returns them."""

from mvdist.reporting.plot_filters import filters
from mvdist.reporting.plot_fit import correlations, shrinkage_path
from mvdist.reporting.plot_heat_map import heat_map
from mvdist.reporting.plot_loadings import correlation_circle, top_loadings
from mvdist.reporting.plot_network import network
from mvdist.reporting.plot_rows import overlap, pair_scores, scores
from mvdist.reporting.plot_weights import selected_weights, variance_explained

__all__ = [
    "correlation_circle",
    "correlations",
    "filters",
    "heat_map",
    "network",
    "overlap",
    "pair_scores",
    "scores",
    "selected_weights",
    "shrinkage_path",
    "top_loadings",
    "variance_explained",
]
