"""What CCANet, PCANet and RandNet share: everything but the choice of filters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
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

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.memory import local_memory, summary_budget
from mvdist.engine.passes import map_parts, reduce
from mvdist.errors import InputError, MemoryBudgetError, listing, warn
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.moments import Moments
from mvdist.methods.networks.design import Design, design_of
from mvdist.methods.networks.extremes import Extremes, Ranges
from mvdist.methods.networks.histograms import ENTRY_BYTES, Network
from mvdist.methods.networks.labelled import Labelled, LabelledRanks
from mvdist.methods.networks.linear_svm import LinearSVMs
from mvdist.methods.networks.patch_moments import PatchMoments
from mvdist.methods.networks.training import decide, train_classifier
from mvdist.methods.networks.trial import TRIAL_ROWS, better_mean_removal, sample_of
from mvdist.model.classifier import Classifier
from mvdist.model.decider import Decider, Rule
from mvdist.model.parameters import count_or_auto, number, seed_of, stopping_rule
from mvdist.model.tags import Tags
from mvdist.reductions.combined import Together
from mvdist.storage.location import Location, PathLike

_FAR_BELOW = 0.1
FEATURES_VIEW = "features"

Summarise = Callable[[PatchMoments], Moments]


@dataclass(frozen=True)
class Stage:
    """A stage that needs a bank for each view. Calling `covariance` costs a pass."""

    index: int
    n_filters: int
    seed: int
    patches: PatchMoments
    summarise: Summarise

    @property
    def views(self) -> list[str]:
        return list(self.patches.earlier)

    def covariance(self) -> Covariance:
        return self.summarise(self.patches).covariance([self.patches.size**2] * len(self.views))


@dataclass(frozen=True)
class Settings:
    design: Design
    penalty: float
    tolerance: float
    max_iter: int
    batch_rows: int
    seed: int


class ImageNetwork(Classifier):
    """Stages of filters, the last one's signs as codes, their histograms, and a linear SVM.

    Attributes
    ----------
    filters_ : for each view, each stage's (filters, size, size), every filter of unit length
    mean_removal_ : as given or chosen
    n_features_out_ : how many columns `transform` gives
    coef_ : (classes, features), whose product with the features is each class's decision value
    classes_ : empty after a fit without labels, which can only `transform`
    n_iter_, n_batches_ : the classifier's rounds, and the batches in each
    n_rows_, n_rows_left_out_ : the rows that have every view, and the others
    """

    network_: Network
    coef_: NDArray[np.float32]
    n_iter_: int
    n_batches_: int

    tags = Tags(needs_labels=True, images=True)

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
        return {view: [own.copy() for own in banks] for view, banks in self.network_.banks.items()}

    @property
    def mean_removal_(self) -> str:
        return self.network_.mean_removal

    @property
    def n_features_out_(self) -> int:
        return self.network_.width

    def transform(self, views: Views) -> sparse.csr_array:
        """One float32 CSR matrix (rows, features), in which a row that lacks a view is empty.

        It is held in memory. `write_scores` takes any number of rows.
        """
        corpus, network = self._matching(self._corpus(views)), self.network_
        _require_memory(
            2 * ENTRY_BYTES * network.most_entries * corpus.n_rows,
            f"the features of {corpus.n_rows:,} rows",
            "write them to a corpus with write_scores",
        )
        parts = map_parts(corpus, list(self.views_), partial(_encoded, network), "Encoding")
        none = sparse.csr_array((0, network.width), dtype=np.float32)
        return sparse.vstack([none, *(rows for part in parts for rows in part)], format="csr")

    def fit_transform(self, views: Views, y: Any = None, *, groups: Any = None) -> sparse.csr_array:
        return self.fit(views, y, groups=groups).transform(views)

    def write_scores(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write a corpus with the sparse view "features", ids, labels and groups.

        `overwrite` replaces an earlier corpus of features, but never any other.
        """
        from mvdist.ingestion.derived import Derivation, write_derived

        corpus, network = self._matching(self._corpus(views)), self.network_
        spec = ViewSpec(network.width, "float32", sparse=True)
        derivation = Derivation(
            list(self.views_), FEATURES_VIEW, spec, network.features, network.slice_rows
        )
        write_derived(corpus, derivation, Location.of(path), overwrite)

    @abstractmethod
    def _banks(self, stage: Stage) -> list[Array]:
        """This stage's filters for each view."""

    def _check_views(self, corpus: Corpus) -> None:
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)

    def _settings(self, corpus: Corpus) -> Settings:
        design = design_of(self, corpus)
        return Settings(
            design,
            number("more than 0", lambda value: value > 0)("C", self.C),
            *stopping_rule(self),
            count_or_auto("batch_size", self.batch_size) or _rows_in_budget(design.outline(corpus)),
            seed_of(self.random_state),
        )

    def _fit(self, corpus: Corpus, settings: Settings) -> None:
        labelled = self._count_rows(corpus, settings.seed)
        outline = settings.design.outline(corpus)
        n_held = min(settings.batch_rows, len(labelled.ranks))
        _require_memory(
            2 * ENTRY_BYTES * outline.most_entries * n_held
            + len(self.classes_) * (12 * outline.width + 8 * len(labelled.ranks)),
            f"a classifier of {len(self.classes_):,} classes on {outline.width:,} features",
            "lower batch_size or n_filters, or raise block_size",
        )
        design = self._chosen_design(corpus, settings, labelled)
        self.network_ = self._learn_filters(design, settings.seed, partial(_in_one_pass, corpus))
        self.coef_ = np.zeros((0, outline.width), np.float32)
        self.n_iter_ = self.n_batches_ = 0
        if len(self.classes_):
            self._learn_classes(corpus, settings, labelled)

    def _count_rows(self, corpus: Corpus, seed: int) -> Labelled:
        both = Together({"ranks": LabelledRanks(seed), "ranges": Extremes()})
        found, self.ranges_ = reduce(corpus, list(corpus.views), both, "Counting rows").values()
        if not found.n_complete:
            raise InputError(
                f"none of the {corpus.n_rows:,} rows has every view; check that the views share "
                "their ids"
            )
        self.n_rows_, self.n_rows_left_out_ = found.n_complete, corpus.n_rows - found.n_complete
        self.classes_ = np.zeros(0, object)
        if found.labels:
            self._count_classes(corpus)
            if lost := [own for own in self.classes_.tolist() if own not in found.labels]:
                raise InputError(f"no row of class {listing(lost)} has every view")
        if self.n_rows_left_out_:
            warn(f"left out {self.n_rows_left_out_:,} of {corpus.n_rows:,} rows, which lack a view")
        return found

    def _chosen_design(self, corpus: Corpus, settings: Settings, labelled: Labelled) -> Design:
        design, seed = settings.design, settings.seed
        if self.mean_removal != "auto" or not len(self.classes_):
            return design

        def network_for(mean_removal: str, rows: Block) -> Network:
            trial = replace(design, mean_removal=mean_removal)
            return self._learn_filters(trial, seed, lambda moments: moments.summarise(rows))

        n_rows = min(TRIAL_ROWS, _rows_in_budget(design.outline(corpus)))
        sample = sample_of(corpus, min(n_rows, len(labelled.ranks)), seed)
        return replace(design, mean_removal=better_mean_removal(sample, self.classes_, network_for))

    def _learn_filters(self, design: Design, seed: int, summarise: Summarise) -> Network:
        views = list(self.views_)
        banks: dict[str, list[Array]] = {view: [] for view in views}
        for index, (count, size) in enumerate(design.stages):
            moments = PatchMoments(banks, design.shape, size, design.mean_removal)
            new = self._banks(Stage(index, count, seed, moments, summarise))
            banks = {view: [*banks[view], own] for view, own in zip(views, new, strict=True)}
        return design.with_banks(banks)

    def _learn_classes(self, corpus: Corpus, settings: Settings, labelled: Labelled) -> None:
        solver = LinearSVMs(
            len(self.classes_),
            self.network_.width,
            settings.penalty,
            settings.tolerance,
            settings.max_iter,
            settings.batch_rows,
            settings.seed,
            dask.config.get("num_workers", None) or CPU_COUNT,
        )
        trained = train_classifier(corpus, self.network_, self.classes_, labelled.ranks, solver)
        if not trained.converged:
            warn_unconverged("the classifier", settings.max_iter)
        # In this order, a feature's weights for all the classes are read together.
        self.coef_ = np.asfortranarray(trained.weights, np.float32)
        self.n_iter_ = trained.n_rounds
        self.n_batches_ = ceil(len(labelled.ranks) / settings.batch_rows)

    def _rule(self) -> Rule:
        if not len(self.classes_):
            raise InputError(
                f"this {type(self).__name__} was fitted without labels, so it can only transform; "
                "fit it with y, or to a folder with a subfolder for each class"
            )
        return partial(_unshifted, self.ranges_, partial(decide, self.network_, self.coef_))

    def _decider(self, corpus: Corpus) -> Decider:
        return super()._decider(self._matching(corpus))

    def _matching(self, corpus: Corpus) -> Corpus:
        if missing := [view for view in self.views_ if view not in corpus.views]:
            raise InputError(
                f"{type(self).__name__} needs all of its views {listing(self.views_)}, but "
                f"{listing(missing)} was not given"
            )
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        for view, spec in self.views_.items():
            spec.order_of(corpus.views[view], view)
        return corpus

    def _findings(self) -> dict[str, Any]:
        network = self.network_
        stages = next(iter(network.banks.values()))
        return {
            "filters": {
                f"stage {index}": f"{len(bank)} of {bank.shape[1]}x{bank.shape[2]}"
                for index, bank in enumerate(stages, 1)
            },
            "blocks": "{1}x{0}, {3} apart across and {2} down".format(
                *network.window, *network.stride
            ),
            "mean removal": network.mean_removal,
            "features": network.width,
            "classifier": {"rounds": self.n_iter_, "batches": self.n_batches_}
            if len(self.classes_)
            else "none, as there were no labels",
        }


def _unshifted(ranges: Ranges, rule: Rule, block: Block) -> Array:
    """The codes ignore the pixels' scale but, for the zeros round an image, not their offset."""
    for view, (low, high) in Extremes().summarise(block).items():
        if ranges[view][0] == 0 and low < -_FAR_BELOW * high:
            raise InputError(
                f"view {view!r} has pixels down to {low:.3g}, but the training images had none "
                "below 0; give the images without centring them"
            )
    return rule(block)


def _in_one_pass(corpus: Corpus, moments: PatchMoments) -> Moments:
    stage = len(next(iter(moments.earlier.values()))) + 1
    return reduce(corpus, list(moments.earlier), moments, f"Patches of stage {stage}")


def _rows_in_budget(network: Network) -> int:
    return max(1, summary_budget() // (ENTRY_BYTES * network.most_entries))


def _encoded(network: Network, first_row: int, blocks: Iterator[Block]) -> list[sparse.csr_array]:
    return [rows for block in blocks for rows in network.in_slices(block)]


def _require_memory(needed: int, what: str, remedy: str) -> None:
    if needed > local_memory():
        raise MemoryBudgetError(
            f"{what} may take {format_bytes(needed)}, and this machine has "
            f"{format_bytes(local_memory())}; {remedy}"
        )
