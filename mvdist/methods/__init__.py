"""The estimators, a package for each family, and the table of their names."""

from mvdist.model.catalogue import BUILT_IN

# Each public estimator and its module. A line here exports it and lets files and commands name it.
SHARED_SPACES = {
    "CCA": "mvdist.methods.linear.cca",
    "RidgeCCA": "mvdist.methods.linear.ridge_cca",
    "GCCA": "mvdist.methods.linear.gcca",
    "RGCCA": "mvdist.methods.linear.rgcca",
    "KernelCCA": "mvdist.methods.kernel.kernel_cca",
    "TensorCCA": "mvdist.methods.tensor.tensor_cca",
    "LocalityPreservingCCA": "mvdist.methods.locality.locality_preserving_cca",
    "SemiPairedCCA": "mvdist.methods.semi_paired.semi_paired_cca",
    "I2SCCA": "mvdist.methods.semi_paired.i2scca",
    "NeCA": "mvdist.methods.semi_paired.neca",
    "SemiCCA": "mvdist.methods.semi_paired.semi_cca",
    "SemiLRCCA": "mvdist.methods.semi_paired.semi_lrcca",
    "EmbeddingAdapter": "mvdist.methods.semi_paired.embedding_adapter",
    "SparseCCA": "mvdist.methods.sparse.sparse_cca",
    "PLS": "mvdist.methods.sparse.pls",
    "ProbabilisticCCA": "mvdist.methods.latent.probabilistic_cca",
    "RobustCCA": "mvdist.methods.latent.robust_cca",
    "BayesianCCA": "mvdist.methods.latent.bayesian_cca",
    "MixtureCCA": "mvdist.methods.latent.mixture_cca",
    "GroupFactorAnalysis": "mvdist.methods.factor_analysis.group_factor_analysis",
    "ClusterCCA": "mvdist.methods.clustering.cluster_cca",
    "CCAClustering": "mvdist.methods.clustering.cca_clustering",
    "MultiviewSpectralClustering": "mvdist.methods.clustering.spectral_clustering",
    "CrossModalHashing": "mvdist.methods.hashing.cross_modal_hashing",
}
CLASSIFIERS = {
    "ViewDisagreement": "mvdist.methods.cotraining.view_disagreement",
    "CoTraining": "mvdist.methods.cotraining.co_training",
    "CrossViewBootstrap": "mvdist.methods.cotraining.cross_view_bootstrap",
    "RPSVM2V": "mvdist.methods.svm.rpsvm2v",
    "PSVM2V": "mvdist.methods.svm.psvm2v",
    "SVM2K": "mvdist.methods.svm.svm2k",
    "ReducedSVM": "mvdist.methods.svm.reduced_svm",
    "MKL": "mvdist.methods.svm.mkl",
    "KernelLDA": "mvdist.methods.svm.kernel_lda",
    "DIABLO": "mvdist.methods.sparse.diablo",
    "CCANet": "mvdist.methods.networks.ccanet",
    "PCANet": "mvdist.methods.networks.pcanet",
    "RandNet": "mvdist.methods.networks.randnet",
}
METHODS = SHARED_SPACES | CLASSIFIERS
BUILT_IN.update(METHODS)
