"""The topics of the API reference. Every export belongs to one."""

from dataclasses import dataclass

import mvdist.extend
import mvdist.plots


@dataclass(frozen=True)
class Topic:
    """A page of the API reference: its exports, and the pages of the manual that explain them."""

    title: str
    names: str
    guides: str
    module: str = "mvdist"

    @property
    def slug(self) -> str:
        return self.title.lower().replace(",", "").replace(" ", "-")


_BASE_CLASSES = ("SharedSpace", "Classifier")
TOPICS = (
    Topic(
        "Linear CCA",
        "CCA RidgeCCA GCCA RGCCA",
        "guide/cca guide/many-views guide/components",
    ),
    Topic(
        "Kernel, tensor and local CCA",
        "KernelCCA TensorCCA LocalityPreservingCCA",
        "guide/kernel-cca guide/tensor-and-local",
    ),
    Topic(
        "Selecting columns and predicting outcomes",
        "SparseCCA PLS DIABLO",
        "guide/sparse-cca guide/outcomes",
    ),
    Topic(
        "Latent models",
        "GroupFactorAnalysis ProbabilisticCCA RobustCCA BayesianCCA MixtureCCA",
        "guide/factor-analysis guide/latent-models",
    ),
    Topic(
        "Learning from few pairs",
        "EmbeddingAdapter SemiPairedCCA I2SCCA NeCA SemiCCA SemiLRCCA",
        "guide/adapters guide/semi-paired",
    ),
    Topic(
        "Classes and clustering",
        "ClusterCCA CCAClustering MultiviewSpectralClustering",
        "guide/classes",
    ),
    Topic(
        "Kernel classifiers",
        "RPSVM2V PSVM2V SVM2K ReducedSVM MKL KernelLDA",
        "guide/kernel-classifiers",
    ),
    Topic(
        "Learning from few labels",
        "CoTraining CrossViewBootstrap ViewDisagreement",
        "guide/co-training",
    ),
    Topic("Image networks", "CCANet PCANet RandNet", "guide/images"),
    Topic("What every estimator has", " ".join(_BASE_CLASSES), "guide/methods", "mvdist.extend"),
    Topic(
        "Matching and search",
        "match CrossModalHashing export_linear",
        "guide/matching guide/vector-search",
    ),
    Topic(
        "Evaluation and reports",
        "evaluate Evaluation report report_version Finding",
        "guide/checking-a-fit guide/reports",
    ),
    Topic(
        "Tests and intervals",
        "wilks_test permutation_test bootstrap stability_selection",
        "guide/inference guide/stability",
    ),
    Topic("Plots", " ".join(mvdist.plots.__all__), "guide/reports", "mvdist.plots"),
    Topic(
        "Data",
        "open_files as_corpus from_function ingest ingest_new_files open_corpus Corpus delete "
        "compact",
        "guide/data guide/files",
    ),
    Topic(
        "Models and registries",
        "load_model make_estimator SplitViews publish_model check_registry list_models "
        "current_version rollback promote mark_embedded prune_models",
        "guide/workflows guide/retraining",
    ),
    Topic(
        "Retraining",
        "retrain Retrained training_rows held_out_rows held_segments held_ids accept_segment "
        "drop_segment",
        "guide/retraining",
    ),
    Topic(
        "Dask clusters and progress", "connect find_cluster_class watch_progress", "guide/clusters"
    ),
    Topic(
        "Errors and warnings",
        "MvdistError InputError MemoryBudgetError DamagedDataError ConcurrentWriteError "
        "ClusterError MvdistWarning",
        "",
    ),
    Topic("Registering a method", "register storable", "development"),
    Topic(
        "Building a method",
        " ".join(name for name in mvdist.extend.__all__ if name not in _BASE_CLASSES),
        "development",
        "mvdist.extend",
    ),
)
