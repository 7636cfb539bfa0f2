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
    from mvdist.corpus.base import Corpus
    from mvdist.corpus.inputs import as_corpus
    from mvdist.corpus.stored import open_corpus
    from mvdist.engine.cluster import connect
    from mvdist.ingestion.compact import compact
    from mvdist.ingestion.delete import delete
    from mvdist.ingestion.ingest import ingest
    from mvdist.ingestion.sources.files import open_files
    from mvdist.methods.catalogue import check_registry, load_model, make_estimator, publish_model
    from mvdist.methods.classes.cca_clustering import CCAClustering
    from mvdist.methods.classes.cluster_cca import ClusterCCA
    from mvdist.methods.correlation.cca import CCA
    from mvdist.methods.correlation.gcca import GCCA
    from mvdist.methods.correlation.kernel_cca import KernelCCA
    from mvdist.methods.correlation.rgcca import RGCCA
    from mvdist.methods.correlation.ridge_cca import RidgeCCA
    from mvdist.methods.correlation.sparse_cca import SparseCCA
    from mvdist.methods.latent.bayesian_cca import BayesianCCA
    from mvdist.methods.latent.probabilistic_cca import ProbabilisticCCA
    from mvdist.methods.latent.robust_cca import RobustCCA
    from mvdist.methods.semi_paired.i2scca import I2SCCA
    from mvdist.methods.semi_paired.neca import NeCA
    from mvdist.methods.semi_paired.semi_cca import SemiCCA
    from mvdist.methods.semi_paired.semi_lrcca import SemiLRCCA
    from mvdist.methods.semi_paired.semi_paired_cca import SemiPairedCCA

# Imported on first use, so that `import mvdist` and `mvdist --help` do not wait for Dask.
_LAZY = {
    "Corpus": "mvdist.corpus.base",
    "as_corpus": "mvdist.corpus.inputs",
    "open_corpus": "mvdist.corpus.stored",
    "connect": "mvdist.engine.cluster",
    "ingest": "mvdist.ingestion.ingest",
    "open_files": "mvdist.ingestion.sources.files",
    "delete": "mvdist.ingestion.delete",
    "compact": "mvdist.ingestion.compact",
    "check_registry": "mvdist.methods.catalogue",
    "load_model": "mvdist.methods.catalogue",
    "make_estimator": "mvdist.methods.catalogue",
    "publish_model": "mvdist.methods.catalogue",
    **_METHODS,
}

__all__ = [
    "CCA",
    "GCCA",
    "I2SCCA",
    "RGCCA",
    "BayesianCCA",
    "CCAClustering",
    "ClusterCCA",
    "ClusterError",
    "ConcurrentWriteError",
    "Corpus",
    "DamagedDataError",
    "InputError",
    "KernelCCA",
    "MemoryBudgetError",
    "MvdistError",
    "MvdistWarning",
    "NeCA",
    "ProbabilisticCCA",
    "RidgeCCA",
    "RobustCCA",
    "SemiCCA",
    "SemiLRCCA",
    "SemiPairedCCA",
    "SparseCCA",
    "__version__",
    "as_corpus",
    "check_registry",
    "compact",
    "connect",
    "delete",
    "ingest",
    "load_model",
    "make_estimator",
    "open_corpus",
    "open_files",
    "publish_model",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'mvdist' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
