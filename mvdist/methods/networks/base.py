"""The estimator that CCANet, PCANet and RandNet share: everything but the choice of filters."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import dask
import numpy as np
from dask.system import CPU_COUNT
from dask.utils import format_bytes
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.memory import local_memory
from mvdist.engine.passes import map_parts
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, MemoryBudgetError, listing
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.moments import Moments
from mvdist.methods.networks.architecture import Architecture, checked_architecture
from mvdist.methods.networks.counting import Extremes, LabelledRanks, LabelledRows
from mvdist.methods.networks.filters import Stage, learn_network
from mvdist.methods.networks.fitted import NetworkRule
from mvdist.methods.networks.histograms import ENTRY_BYTES, Network
from mvdist.methods.networks.linear_svm import LinearSVMs
from mvdist.methods.networks.mean_removal import choose_mean_removal
from mvdist.methods.networks.patch_moments import PatchMoments
from mvdist.methods.networks.training import train_classifier
from mvdist.model.classifier import Classifier, count_classes
from mvdist.model.complete_rows import report_left_out
from mvdist.model.parameters import count_or_auto, number, seed_of, stopping_rule
from mvdist.model.tags import Tags
from mvdist.reductions.combined import Together
from mvdist.storage.location import Location, PathLike

FEATURES_VIEW = "features"


@dataclass(frozen=True)
class NetworkSettings:
    """The checked parameters. `penalty` is C, and `batch_rows` is `batch_size`."""

    architecture: Architecture
    penalty: float
    tolerance: float
    max_iter: int
    batch_rows: int
    seed: int


class ImageNetwork(Classifier):
    """Stages of filters, the last one's signs as codes, their histograms, and a linear SVM.

    A subclass defines `_choose_filters`, and documents the parameters and attributes.
    """

    tags = Tags(needs_labels=True, images=True, probabilities=True)
    fitted_type = NetworkRule

    fitted_: NetworkRule
    network_: Network

    def __init__(
        self,
        n_filters: Any = 8,
        *,
        n_stages: int = 2,
        patch_size: Any = "auto",
        block_size: Any = "auto",
        overlap: float = 0.5,
        mean_removal: str = "auto",
        C: float = 30.0,
        tol: float = 0.1,
        max_iter: int = 50,
        batch_size: int | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_filters = n_filters
        self.n_stages = n_stages
        self.patch_size = patch_size
        self.block_size = block_size
        self.overlap = overlap
        self.mean_removal = mean_removal
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.random_state = random_state

    @property
    def filters_(self) -> dict[str, list[Array]]:
        """For each view, a copy of each stage's filters, (filters, size, size)."""
        return {view: list(map(np.copy, banks)) for view, banks in self.network_.banks.items()}

    @property
    def mean_removal_(self) -> str:
        """The mean that is taken off each patch, as given or chosen."""
        return self.network_.mean_removal

    @property
    def n_features_out_(self) -> int:
        """How many columns `transform` gives."""
        return self.network_.width

    def transform(self, views: Views) -> sparse.csr_array:
        """Return the images' features, in memory. `write_scores` takes any number of rows.

        Parameters
        ----------
        views : Corpus, list or dict
            Every fitted view, as a stack of images (rows, height, width).

        Returns
        -------
        csr_array of shape (rows, n_features_out_)
            In float32. A row that lacks a view is empty.

        Raises
        ------
        MemoryBudgetError
            If the features might not fit this machine's memory.
        """
        corpus, network = self._images(views), self.network_
        _require_memory(
            2 * ENTRY_BYTES * network.most_entries * corpus.n_rows,
            f"the features of {corpus.n_rows:,} rows",
            "write them to a corpus with write_scores",
        )
        parts = map_parts(corpus, list(self.views_), partial(_encoded, network), "Encoding")
        none = sparse.csr_array((0, network.width), dtype=np.float32)
        return sparse.vstack([none, *(rows for part in parts for rows in part)], format="csr")

    def fit_transform(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> sparse.csr_array:
        """Fit the model, and return the features of the same images.

        Parameters
        ----------
        views : Corpus, list or dict
            For each view, a stack of images (rows, height, width).
        y : array (rows,) or Series, optional
            Labels, with None for a row without one. Without any, no classifier is trained.
        groups : array (rows,) or Series, optional
            Rows with the same value are held out together when probabilities are calibrated.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        csr_array of shape (rows, n_features_out_)
            In float32. A row that lacks a view is empty.
        """
        return self.fit(views, y, groups=groups, ordered=ordered).transform(views)

    def write_scores(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write a corpus with the sparse view "features", ids, labels and groups.

        Parameters
        ----------
        views : Corpus, list or dict
            Every fitted view, as a stack of images (rows, height, width).
        path : str or Path
            The folder or URL of the new corpus.
        overwrite : bool
            Whether an earlier corpus of features may be replaced. No other corpus ever is.
        """
        from mvdist.ingestion.derived import Derivation, write_derived

        corpus, network = self._images(views), self.network_
        spec = ViewSpec(network.width, "float32", sparse=True)
        derivation = Derivation(
            list(self.views_), FEATURES_VIEW, spec, network.features, network.slice_rows
        )
        write_derived(corpus, derivation, Location.of(path), overwrite)

    @abstractmethod
    def _choose_filters(self, stage: Stage) -> list[Array]:
        """Return this stage's filters for each view."""

    def _check_views(self, corpus: Corpus) -> None:
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)

    def _settings(self, passes: PassRunner) -> NetworkSettings:
        architecture = checked_architecture(type(self).__name__, passes.views, self.get_params())
        batch_rows = count_or_auto("batch_size", self.batch_size)
        return NetworkSettings(
            architecture,
            number("more than 0", lambda value: value > 0)("C", self.C),
            *stopping_rule(self),
            batch_rows or architecture.blank_network().rows_in_budget,
            seed_of(self.random_state),
        )

    def _fit(self, passes: PassRunner, settings: NetworkSettings) -> NetworkRule:
        architecture, seed = settings.architecture, settings.seed
        counting = Together({"ranks": LabelledRanks(seed), "ranges": Extremes()})
        labelled, ranges = passes.run(counting, "Counting rows").values()
        classes = _checked_classes(passes, labelled, type(self).__name__)
        _require_room_to_train(settings, len(classes), len(labelled.ranks))
        if self.mean_removal == "auto" and len(classes):
            choice = choose_mean_removal(passes, architecture, self._choose_filters, classes, seed)
            architecture = replace(architecture, mean_removal=choice)
        network = learn_network(architecture, self._choose_filters, partial(_read, passes), seed)
        fitted = NetworkRule(
            n_rows=labelled.n_complete,
            classes=classes,
            network=network,
            ranges=ranges,
            coef=np.zeros((0, network.width), np.float32),
        )
        return _with_classifier(fitted, passes, settings, labelled) if len(classes) else fitted

    def _images(self, views: Views) -> Corpus:
        corpus = self._new_corpus(views)
        self.fitted_.require_every_view(corpus)
        return corpus


def _checked_classes(passes: PassRunner, labelled: LabelledRows, method: str) -> NDArray[Any]:
    """Return the classes, if any, once sure that each has a row with every view."""
    if not labelled.n_complete:
        raise InputError(
            f"none of the {passes.n_rows:,} rows has every view; check that the views share "
            "their ids"
        )
    classes = count_classes(passes, method)[0] if labelled.labels else np.zeros(0, object)
    if lost := [label for label in classes.tolist() if label not in labelled.labels]:
        raise InputError(f"no row of class {listing(lost)} has every view")
    report_left_out(labelled.n_complete, passes)
    return classes


def _read(passes: PassRunner, patches: PatchMoments) -> Moments:
    n_earlier = len(next(iter(patches.earlier.values())))
    # A later stage's patches depend on filters that were fitted to these rows.
    runner = passes.uncached() if n_earlier else passes
    return runner.run(patches, f"Patches of stage {n_earlier + 1}")


def _with_classifier(
    fitted: NetworkRule, passes: PassRunner, settings: NetworkSettings, labelled: LabelledRows
) -> NetworkRule:
    solver = LinearSVMs(
        len(fitted.classes),
        fitted.network.width,
        settings.penalty,
        settings.tolerance,
        settings.max_iter,
        settings.batch_rows,
        settings.seed,
        dask.config.get("num_workers", None) or CPU_COUNT,
    )
    trained = train_classifier(passes, fitted.network, fitted.classes, labelled.ranks, solver)
    if not trained.converged:
        warn_unconverged("the classifier", settings.max_iter)
    return replace(
        fitted,
        # In this order, a feature's weights for all the classes are read together.
        coef=np.asfortranarray(trained.weights, np.float32),
        n_iter=trained.n_rounds,
        n_batches=ceil(len(labelled.ranks) / settings.batch_rows),
        calibration=trained.calibration,
    )


def _require_room_to_train(settings: NetworkSettings, n_classes: int, n_labelled: int) -> None:
    network = settings.architecture.blank_network()
    _require_memory(
        2 * ENTRY_BYTES * network.most_entries * min(settings.batch_rows, n_labelled)
        + n_classes * (12 * network.width + 8 * n_labelled),
        f"a classifier of {n_classes:,} classes on {network.width:,} features",
        "lower batch_size or n_filters, or raise block_size",
    )


def _encoded(network: Network, first_row: int, blocks: Iterator[Block]) -> list[sparse.csr_array]:
    return [rows for block in blocks for rows in network.in_slices(block)]


def _require_memory(needed: int, what: str, remedy: str) -> None:
    if needed > local_memory():
        raise MemoryBudgetError(
            f"{what} may take {format_bytes(needed)}, and this machine has "
            f"{format_bytes(local_memory())}; {remedy}"
        )
