"""Passes over a corpus, on Dask's threads or a cluster."""
