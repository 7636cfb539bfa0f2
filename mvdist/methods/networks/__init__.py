"""Image networks: cascades of filters, binary codes, histograms and a linear classifier."""
