"""Estimators: thin shells that name their maps, reductions and solver."""

# Each public estimator and its module. A line here exports it and lets files and commands name it.
SHARED_SPACES = {
    "CCA": "mvdist.methods.correlation.cca",
    "RidgeCCA": "mvdist.methods.correlation.ridge_cca",
    "GCCA": "mvdist.methods.correlation.gcca",
    "RGCCA": "mvdist.methods.correlation.rgcca",
    "KernelCCA": "mvdist.methods.correlation.kernel_cca",
    "SemiPairedCCA": "mvdist.methods.semi_paired.semi_paired_cca",
    "I2SCCA": "mvdist.methods.semi_paired.i2scca",
    "NeCA": "mvdist.methods.semi_paired.neca",
    "SemiCCA": "mvdist.methods.semi_paired.semi_cca",
    "SemiLRCCA": "mvdist.methods.semi_paired.semi_lrcca",
    "SparseCCA": "mvdist.methods.correlation.sparse_cca",
    "ProbabilisticCCA": "mvdist.methods.latent.probabilistic_cca",
    "RobustCCA": "mvdist.methods.latent.robust_cca",
    "BayesianCCA": "mvdist.methods.latent.bayesian_cca",
    "ClusterCCA": "mvdist.methods.classes.cluster_cca",
    "CCAClustering": "mvdist.methods.classes.cca_clustering",
}
CLASSIFIERS = {
    "ViewDisagreement": "mvdist.methods.bootstrapping.view_disagreement",
    "CoTraining": "mvdist.methods.bootstrapping.co_training",
    "CrossViewBootstrap": "mvdist.methods.bootstrapping.cross_view_bootstrap",
    "RPSVM2V": "mvdist.methods.kernel_classifiers.rpsvm2v",
    "PSVM2V": "mvdist.methods.kernel_classifiers.psvm2v",
    "SVM2K": "mvdist.methods.kernel_classifiers.svm2k",
    "ReducedSVM": "mvdist.methods.kernel_classifiers.reduced_svm",
    "MKL": "mvdist.methods.kernel_classifiers.mkl",
    "KernelLDA": "mvdist.methods.kernel_classifiers.kernel_lda",
    "CCANet": "mvdist.methods.networks.ccanet",
    "PCANet": "mvdist.methods.networks.pcanet",
    "RandNet": "mvdist.methods.networks.randnet",
}
METHODS = SHARED_SPACES | CLASSIFIERS
