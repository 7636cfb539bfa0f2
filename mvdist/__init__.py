"""Distributed multi-view learning: what several views of the same items have in common."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mvdist.errors import (
    ClusterError,
    ConcurrentWriteError,
    DamagedDataError,
    InputError,
    MemoryBudgetError,
    MvdistError,
    MvdistWarning,
)
from mvdist.methods import METHODS as _METHODS
from mvdist.model.catalogue import make_estimator, register
from mvdist.records import storable
from mvdist.version import __version__

if TYPE_CHECKING:
    from mvdist import plots
    from mvdist.data.base import Corpus
    from mvdist.data.computed import from_function
    from mvdist.data.inputs import as_corpus
    from mvdist.data.readers.files import open_files
    from mvdist.data.store.stored import open_corpus
    from mvdist.engine.cluster import connect, find_cluster_class
    from mvdist.engine.progress import watch_progress
    from mvdist.inference.finding import Finding
    from mvdist.inference.intervals import bootstrap
    from mvdist.inference.permutation import permutation_test
    from mvdist.inference.stability import stability_selection
    from mvdist.inference.wilks import wilks_test
    from mvdist.ingestion.arrivals import ingest_new_files
    from mvdist.ingestion.compact import compact
    from mvdist.ingestion.delete import delete
    from mvdist.ingestion.ingest import ingest
    from mvdist.ingestion.quarantine import held_ids, held_segments
    from mvdist.ingestion.quarantine_changes import accept_segment, drop_segment
    from mvdist.lifecycle.report import Retrained
    from mvdist.lifecycle.retrain import retrain
    from mvdist.lifecycle.saved_models import check_registry, load_model, publish_model
    from mvdist.lifecycle.sides import held_out_rows, training_rows
    from mvdist.lifecycle.version_report import report_version
    from mvdist.lifecycle.versions import (
        current_version,
        list_models,
        mark_embedded,
        promote,
        prune_models,
        rollback,
    )
    from mvdist.methods.clustering.cca_clustering import CCAClustering
    from mvdist.methods.clustering.cluster_cca import ClusterCCA
    from mvdist.methods.clustering.spectral_clustering import MultiviewSpectralClustering
    from mvdist.methods.cotraining.co_training import CoTraining
    from mvdist.methods.cotraining.cross_view_bootstrap import CrossViewBootstrap
    from mvdist.methods.cotraining.view_disagreement import ViewDisagreement
    from mvdist.methods.factor_analysis.group_factor_analysis import GroupFactorAnalysis
    from mvdist.methods.hashing.cross_modal_hashing import CrossModalHashing
    from mvdist.methods.kernel.kernel_cca import KernelCCA
    from mvdist.methods.latent.bayesian_cca import BayesianCCA
    from mvdist.methods.latent.mixture_cca import MixtureCCA
    from mvdist.methods.latent.probabilistic_cca import ProbabilisticCCA
    from mvdist.methods.latent.robust_cca import RobustCCA
    from mvdist.methods.linear.cca import CCA
    from mvdist.methods.linear.gcca import GCCA
    from mvdist.methods.linear.rgcca import RGCCA
    from mvdist.methods.linear.ridge_cca import RidgeCCA
    from mvdist.methods.locality.locality_preserving_cca import LocalityPreservingCCA
    from mvdist.methods.networks.ccanet import CCANet
    from mvdist.methods.networks.pcanet import PCANet
    from mvdist.methods.networks.randnet import RandNet
    from mvdist.methods.semi_paired.embedding_adapter import EmbeddingAdapter
    from mvdist.methods.semi_paired.i2scca import I2SCCA
    from mvdist.methods.semi_paired.neca import NeCA
    from mvdist.methods.semi_paired.semi_cca import SemiCCA
    from mvdist.methods.semi_paired.semi_lrcca import SemiLRCCA
    from mvdist.methods.semi_paired.semi_paired_cca import SemiPairedCCA
    from mvdist.methods.sparse.diablo import DIABLO
    from mvdist.methods.sparse.pls import PLS
    from mvdist.methods.sparse.sparse_cca import SparseCCA
    from mvdist.methods.svm.kernel_lda import KernelLDA
    from mvdist.methods.svm.mkl import MKL
    from mvdist.methods.svm.psvm2v import PSVM2V
    from mvdist.methods.svm.reduced_svm import ReducedSVM
    from mvdist.methods.svm.rpsvm2v import RPSVM2V
    from mvdist.methods.svm.svm2k import SVM2K
    from mvdist.methods.tensor.tensor_cca import TensorCCA
    from mvdist.metrics.evaluate import evaluate
    from mvdist.metrics.results import Evaluation
    from mvdist.model.split_views import SplitViews
    from mvdist.reporting.report import report
    from mvdist.retrieval.linear_export import export_linear
    from mvdist.retrieval.matching import match

# Imported on first use, so that `import mvdist` and `mvdist --help` do not wait for Dask.
_LAZY = {
    "Corpus": "mvdist.data.base",
    "from_function": "mvdist.data.computed",
    "as_corpus": "mvdist.data.inputs",
    "open_corpus": "mvdist.data.store.stored",
    "connect": "mvdist.engine.cluster",
    "ingest": "mvdist.ingestion.ingest",
    "open_files": "mvdist.data.readers.files",
    "delete": "mvdist.ingestion.delete",
    "compact": "mvdist.ingestion.compact",
    "check_registry": "mvdist.lifecycle.saved_models",
    "SplitViews": "mvdist.model.split_views",
    "load_model": "mvdist.lifecycle.saved_models",
    "publish_model": "mvdist.lifecycle.saved_models",
    "accept_segment": "mvdist.ingestion.quarantine_changes",
    "drop_segment": "mvdist.ingestion.quarantine_changes",
    "held_ids": "mvdist.ingestion.quarantine",
    "held_segments": "mvdist.ingestion.quarantine",
    "ingest_new_files": "mvdist.ingestion.arrivals",
    "current_version": "mvdist.lifecycle.versions",
    "list_models": "mvdist.lifecycle.versions",
    "mark_embedded": "mvdist.lifecycle.versions",
    "promote": "mvdist.lifecycle.versions",
    "prune_models": "mvdist.lifecycle.versions",
    "rollback": "mvdist.lifecycle.versions",
    "retrain": "mvdist.lifecycle.retrain",
    "held_out_rows": "mvdist.lifecycle.sides",
    "training_rows": "mvdist.lifecycle.sides",
    "Retrained": "mvdist.lifecycle.report",
    "watch_progress": "mvdist.engine.progress",
    "find_cluster_class": "mvdist.engine.cluster",
    "match": "mvdist.retrieval.matching",
    "export_linear": "mvdist.retrieval.linear_export",
    "evaluate": "mvdist.metrics.evaluate",
    "Evaluation": "mvdist.metrics.results",
    "report": "mvdist.reporting.report",
    "report_version": "mvdist.lifecycle.version_report",
    "Finding": "mvdist.inference.finding",
    "wilks_test": "mvdist.inference.wilks",
    "permutation_test": "mvdist.inference.permutation",
    "bootstrap": "mvdist.inference.intervals",
    "stability_selection": "mvdist.inference.stability",
    **_METHODS,
}

__all__ = [
    "CCA",
    "DIABLO",
    "GCCA",
    "I2SCCA",
    "MKL",
    "PLS",
    "PSVM2V",
    "RGCCA",
    "RPSVM2V",
    "SVM2K",
    "BayesianCCA",
    "CCAClustering",
    "CCANet",
    "ClusterCCA",
    "ClusterError",
    "CoTraining",
    "ConcurrentWriteError",
    "Corpus",
    "CrossModalHashing",
    "CrossViewBootstrap",
    "DamagedDataError",
    "EmbeddingAdapter",
    "Evaluation",
    "Finding",
    "GroupFactorAnalysis",
    "InputError",
    "KernelCCA",
    "KernelLDA",
    "LocalityPreservingCCA",
    "MemoryBudgetError",
    "MixtureCCA",
    "MultiviewSpectralClustering",
    "MvdistError",
    "MvdistWarning",
    "NeCA",
    "PCANet",
    "ProbabilisticCCA",
    "RandNet",
    "ReducedSVM",
    "Retrained",
    "RidgeCCA",
    "RobustCCA",
    "SemiCCA",
    "SemiLRCCA",
    "SemiPairedCCA",
    "SparseCCA",
    "SplitViews",
    "TensorCCA",
    "ViewDisagreement",
    "__version__",
    "accept_segment",
    "as_corpus",
    "bootstrap",
    "check_registry",
    "compact",
    "connect",
    "current_version",
    "delete",
    "drop_segment",
    "evaluate",
    "export_linear",
    "find_cluster_class",
    "from_function",
    "held_ids",
    "held_out_rows",
    "held_segments",
    "ingest",
    "ingest_new_files",
    "list_models",
    "load_model",
    "make_estimator",
    "mark_embedded",
    "match",
    "open_corpus",
    "open_files",
    "permutation_test",
    "plots",
    "promote",
    "prune_models",
    "publish_model",
    "register",
    "report",
    "report_version",
    "retrain",
    "rollback",
    "stability_selection",
    "storable",
    "training_rows",
    "watch_progress",
    "wilks_test",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("mvdist.plots")
    if name not in _LAZY:
        raise AttributeError(f"module 'mvdist' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
