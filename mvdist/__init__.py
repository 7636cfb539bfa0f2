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
from mvdist.version import __version__

if TYPE_CHECKING:
    from mvdist import plots
    from mvdist.corpus.base import Corpus
    from mvdist.corpus.computed import from_function
    from mvdist.corpus.inputs import as_corpus
    from mvdist.corpus.stored import open_corpus
    from mvdist.engine.cluster import connect, find_cluster_class
    from mvdist.engine.progress import watch_progress
    from mvdist.evaluation.classical_tests import wilks_test
    from mvdist.evaluation.evaluating import evaluate
    from mvdist.evaluation.finding import Finding
    from mvdist.evaluation.intervals import bootstrap
    from mvdist.evaluation.linear_export import export_linear
    from mvdist.evaluation.matching import match
    from mvdist.evaluation.permutation import permutation_test
    from mvdist.evaluation.report import report
    from mvdist.evaluation.results import Evaluation
    from mvdist.ingestion.arrivals import ingest_new_files
    from mvdist.ingestion.compact import compact
    from mvdist.ingestion.delete import delete
    from mvdist.ingestion.held import accept_segment, drop_segment, held_ids, held_segments
    from mvdist.ingestion.ingest import ingest
    from mvdist.ingestion.sources.files import open_files
    from mvdist.methods.bootstrapping.co_training import CoTraining
    from mvdist.methods.bootstrapping.cross_view_bootstrap import CrossViewBootstrap
    from mvdist.methods.bootstrapping.view_disagreement import ViewDisagreement
    from mvdist.methods.catalogue import check_registry, load_model, make_estimator, publish_model
    from mvdist.methods.classes.cca_clustering import CCAClustering
    from mvdist.methods.classes.cluster_cca import ClusterCCA
    from mvdist.methods.correlation.cca import CCA
    from mvdist.methods.correlation.gcca import GCCA
    from mvdist.methods.correlation.kernel_cca import KernelCCA
    from mvdist.methods.correlation.rgcca import RGCCA
    from mvdist.methods.correlation.ridge_cca import RidgeCCA
    from mvdist.methods.correlation.sparse_cca import SparseCCA
    from mvdist.methods.kernel_classifiers.kernel_lda import KernelLDA
    from mvdist.methods.kernel_classifiers.mkl import MKL
    from mvdist.methods.kernel_classifiers.psvm2v import PSVM2V
    from mvdist.methods.kernel_classifiers.reduced_svm import ReducedSVM
    from mvdist.methods.kernel_classifiers.rpsvm2v import RPSVM2V
    from mvdist.methods.kernel_classifiers.svm2k import SVM2K
    from mvdist.methods.latent.bayesian_cca import BayesianCCA
    from mvdist.methods.latent.probabilistic_cca import ProbabilisticCCA
    from mvdist.methods.latent.robust_cca import RobustCCA
    from mvdist.methods.networks.ccanet import CCANet
    from mvdist.methods.networks.pcanet import PCANet
    from mvdist.methods.networks.randnet import RandNet
    from mvdist.methods.semi_paired.i2scca import I2SCCA
    from mvdist.methods.semi_paired.neca import NeCA
    from mvdist.methods.semi_paired.semi_cca import SemiCCA
    from mvdist.methods.semi_paired.semi_lrcca import SemiLRCCA
    from mvdist.methods.semi_paired.semi_paired_cca import SemiPairedCCA
    from mvdist.methods.split_views import SplitViews
    from mvdist.models.versions import current_version, list_models, promote, prune_models, rollback
    from mvdist.retraining.report import Retrained
    from mvdist.retraining.run import held_out_rows, retrain, training_rows
    from mvdist.retraining.version_report import report_version

# Imported on first use, so that `import mvdist` and `mvdist --help` do not wait for Dask.
_LAZY = {
    "Corpus": "mvdist.corpus.base",
    "from_function": "mvdist.corpus.computed",
    "as_corpus": "mvdist.corpus.inputs",
    "open_corpus": "mvdist.corpus.stored",
    "connect": "mvdist.engine.cluster",
    "ingest": "mvdist.ingestion.ingest",
    "open_files": "mvdist.ingestion.sources.files",
    "delete": "mvdist.ingestion.delete",
    "compact": "mvdist.ingestion.compact",
    "check_registry": "mvdist.methods.catalogue",
    "SplitViews": "mvdist.methods.split_views",
    "load_model": "mvdist.methods.catalogue",
    "make_estimator": "mvdist.methods.catalogue",
    "publish_model": "mvdist.methods.catalogue",
    "accept_segment": "mvdist.ingestion.held",
    "drop_segment": "mvdist.ingestion.held",
    "held_ids": "mvdist.ingestion.held",
    "held_segments": "mvdist.ingestion.held",
    "ingest_new_files": "mvdist.ingestion.arrivals",
    "current_version": "mvdist.models.versions",
    "list_models": "mvdist.models.versions",
    "promote": "mvdist.models.versions",
    "prune_models": "mvdist.models.versions",
    "rollback": "mvdist.models.versions",
    "retrain": "mvdist.retraining.run",
    "held_out_rows": "mvdist.retraining.run",
    "training_rows": "mvdist.retraining.run",
    "Retrained": "mvdist.retraining.report",
    "watch_progress": "mvdist.engine.progress",
    "find_cluster_class": "mvdist.engine.cluster",
    "match": "mvdist.evaluation.matching",
    "export_linear": "mvdist.evaluation.linear_export",
    "evaluate": "mvdist.evaluation.evaluating",
    "Evaluation": "mvdist.evaluation.results",
    "report": "mvdist.evaluation.report",
    "report_version": "mvdist.retraining.version_report",
    "Finding": "mvdist.evaluation.finding",
    "wilks_test": "mvdist.evaluation.classical_tests",
    "permutation_test": "mvdist.evaluation.permutation",
    "bootstrap": "mvdist.evaluation.intervals",
    **_METHODS,
}

__all__ = [
    "CCA",
    "GCCA",
    "I2SCCA",
    "MKL",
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
    "CrossViewBootstrap",
    "DamagedDataError",
    "Evaluation",
    "Finding",
    "InputError",
    "KernelCCA",
    "KernelLDA",
    "MemoryBudgetError",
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
    "match",
    "open_corpus",
    "open_files",
    "permutation_test",
    "plots",
    "promote",
    "prune_models",
    "publish_model",
    "report",
    "report_version",
    "retrain",
    "rollback",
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
