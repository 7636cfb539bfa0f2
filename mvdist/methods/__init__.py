"""Estimators: thin shells that name their maps, reductions and solver."""

# Each public estimator and its module. A line here exports it and lets files and commands name it.
METHODS = {
    "CCA": "mvdist.methods.correlation.cca",
    "RidgeCCA": "mvdist.methods.correlation.ridge_cca",
    "GCCA": "mvdist.methods.correlation.gcca",
    "KernelCCA": "mvdist.methods.correlation.kernel_cca",
    "SemiPairedCCA": "mvdist.methods.semi_paired.semi_paired_cca",
    "I2SCCA": "mvdist.methods.semi_paired.i2scca",
    "NeCA": "mvdist.methods.semi_paired.neca",
    "SemiCCA": "mvdist.methods.semi_paired.semi_cca",
    "SemiLRCCA": "mvdist.methods.semi_paired.semi_lrcca",
}
