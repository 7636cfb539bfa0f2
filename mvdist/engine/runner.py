"""The pass runner: how a method's `_fit` reads rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block, FoldHashing
from mvdist.design.folds import DesignFolds
from mvdist.design.study import StudyDesign
from mvdist.engine.fold_hashing import choose_fold_hashing
from mvdist.engine.passes import Reduction, Result, Summary, map_parts, of_sample
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.engine.sources import Pass, SummarySource
from mvdist.features.preprocessing import Preprocessing
from mvdist.reductions.combined import After
from mvdist.reductions.preprocessed import after_preprocessing
from mvdist.reductions.training_notes import TakeNotes, TrainingNotes

Value = TypeVar("Value")


@dataclass
class _FitState:
    """What the runners of one fit have in common, and fill in as it goes."""

    fold_hashing: FoldHashing | None = None
    notes: TrainingNotes | None = None
    last_pass_took_notes: bool = False


@dataclass(frozen=True)
class PassRunner:
    """Runs reductions over the training rows, and remembers choices from one fit to the next.

    A method that reads rows only through it works on arrays, stored corpora and clusters, and in
    `retrain` and `partial_fit`, which differ only in their `source`.

    Parameters
    ----------
    source : SummarySource
        Where summaries come from: the rows, a cache, or running totals of batches.
    confounds : str, optional
        The view that holds confounds. Blocks have it, but `views` and `widths` do not.
    take_notes : TakeNotes, optional
        What the first pass over every view also records about the rows: their fingerprints, and
        perhaps their means and a sample. The result is in `notes`.
    preprocessing : Preprocessing, optional
        The fitted steps that every block goes through first. `views` has the shapes after them.
    design : StudyDesign, optional
        How the rows depend on each other. Blocks get fold keys that follow it.
    """

    source: SummarySource
    confounds: str | None = None
    take_notes: TakeNotes | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    design: StudyDesign = field(default_factory=StudyDesign)
    _recurs: bool = True
    _changes: tuple[Callable[[Block], Block], ...] = ()
    _changed_views: Mapping[str, ViewSpec] | None = None
    _state: _FitState = field(default_factory=_FitState)

    @classmethod
    def of(cls, corpus: Corpus, confounds: str | None = None) -> "PassRunner":
        """Return a plain runner, which reads the corpus for every pass."""
        return cls(SummarySource(corpus), confounds)

    @property
    def corpus(self) -> Corpus:
        """The training corpus, for facts such as `has_labels`. Read its rows through `run`."""
        return self.source.corpus

    @property
    def all_views(self) -> Mapping[str, ViewSpec]:
        """Every view of the blocks, the confounds included."""
        return self._changed_views or self.preprocessing.specs(self.corpus.views)

    @property
    def views(self) -> dict[str, ViewSpec]:
        """The views to be modelled, by name."""
        return {view: spec for view, spec in self.all_views.items() if view != self.confounds}

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each view to be modelled."""
        return {view: spec.width for view, spec in self.views.items()}

    @property
    def all_widths(self) -> dict[str, int]:
        """The number of columns of every view of the blocks, with any confounds last."""
        names = sorted(self.all_views, key=lambda view: view == self.confounds)
        return {view: self.all_views[view].width for view in names}

    @property
    def n_rows(self) -> int:
        """The number of training rows, whichever views they have."""
        return self.source.n_rows

    @property
    def row_bytes(self) -> float:
        """About what one row takes in memory, after any preprocessing."""
        steps = self.preprocessing
        specs = [
            spec for view, spec in steps.specs(self.corpus.views).items() if view in steps.views
        ]
        return self.corpus.row_bytes + 8 * sum(spec.width for spec in specs if not spec.sparse)

    @property
    def grows(self) -> bool:
        """Whether rows will be added later, so that a pass must not depend on how many it has."""
        return self.source.grows

    @property
    def notes(self) -> TrainingNotes | None:
        """What `take_notes` recorded, once a pass has read every view."""
        return self._state.notes

    def run(
        self,
        reduction: Reduction[Summary],
        title: str,
        views: Sequence[str] | None = None,
        *,
        replaces_last: bool = False,
    ) -> Summary:
        """Return the reduction's summary of all training rows.

        `retrain` caches the summary of each stored segment under the reduction's stable name,
        version and fields, and so reads only new rows the next time.

        Parameters
        ----------
        reduction : Reduction
            Summarises a block and merges two summaries.
        title : str
            The caption of the progress bar.
        views : list of str, optional
            The views to read. By default all are, with the confounds.
        replaces_last : bool
            Whether this is the last pass over again, as in a higher precision.
        """
        state = self._state
        names = list(self.corpus.views if views is None or self._changes else views)
        wanted: Any = reduction
        for change in reversed(self._changes):
            wanted = After(wanted, change)
        wanted = After(after_preprocessing(wanted, self.preprocessing), self._fold_hashing())
        is_due = state.last_pass_took_notes if replaces_last else state.notes is None
        take_notes = self.take_notes if is_due and len(names) == len(self.corpus.views) else None
        state.last_pass_took_notes = take_notes is not None
        if take_notes:
            wanted = take_notes.beside(wanted, self.preprocessing)
        summary = self.source.summarise(Pass(wanted, names, title, self._recurs, replaces_last))
        if take_notes:
            summary, state.notes = take_notes.split(summary)
        return summary

    def sample_for_review(self) -> RowsInMemory | None:
        """Return the `notes`' sample of measured rows, with the folds that the fit gave them."""
        if not self.notes or (rows := self.notes.review_sample) is None:
            return None
        n_sampled_from = self.n_rows if len(rows) < self.n_rows else None
        sample = RowsInMemory(self._fold_hashing()(rows), self.corpus.views, n_sampled_from)
        sample.design = self.design
        return sample

    def uncached(self) -> "PassRunner":
        """Return a runner for passes that depend on values fitted to these rows, as EM steps do.

        Those values will differ in the next fit, so caching their summaries would be a waste.
        """
        return replace(self, _recurs=False)

    def remember(
        self,
        name: str,
        settings: object,
        choose: Callable[["PassRunner"], tuple[Value, Block | None]],
    ) -> Value:
        """Return a choice, such as of landmarks, that `retrain` keeps although rows are added.

        Passes that depend only on parameters and remembered choices can be cached.

        Parameters
        ----------
        name : str
            What is chosen. Registries store it, so it must not change between releases.
        settings : object
            Plain values or storable records. The choice is made again when they differ.
        choose : callable
            Given a runner, returns the choice and the rows that it holds copies of, or None. It
            is made again when one of those rows is deleted.
        """
        if self.preprocessing:
            settings = (settings, self.preprocessing)
        # A later fit skips these passes, and its other passes must still be the same as now.
        return self.source.remember(name, settings, lambda: choose(replace(self, take_notes=None)))

    def changed(
        self, change: Callable[[Block], Block], views: Mapping[str, ViewSpec]
    ) -> "PassRunner":
        """Return a runner whose blocks go through `change`, after which they have these `views`."""
        confounds = self.confounds if self.confounds in views else None
        changes = (*self._changes, change)
        return replace(self, confounds=confounds, _changes=changes, _changed_views=views)

    def first_rows(self, count: int) -> Block:
        """Return up to `count` rows, to see what kind of values they have. It is not a pass."""
        return _changed((self.preprocessing, *self._changes), self.corpus.first_rows(count))

    def of_sample(self, count: int, function: Callable[[Block], Result]) -> Result:
        """Return a function of up to `count` complete rows from a few blocks. It is not a pass.

        The rows depend on the chunking, so use it only for choices that affect rounding alone.
        """
        on_changed_rows = _OnChangedRows((self.preprocessing, *self._changes), function)
        return of_sample(self.corpus, list(self.corpus.views), count, on_changed_rows)

    def map_blocks(self, function: Callable[[Block], Result], title: str) -> list[Result]:
        """Return a function of every block, in order, for results that are small. It is a pass."""
        work = _OnChangedRows((self._fold_hashing(), self.preprocessing, *self._changes), function)
        corpus = self.source.every_row(title)
        parts = map_parts(corpus, list(corpus.views), work.of_blocks, title)
        return [result for part in parts for result in part]

    def _fold_hashing(self) -> Callable[[Block], Block]:
        if self._state.fold_hashing is None:
            self._state.fold_hashing = self.source.remember(
                "folds", (), lambda: (choose_fold_hashing(self.corpus, self.grows), None)
            )
        hashing = self._state.fold_hashing
        return DesignFolds(self.design, hashing) if self.design else hashing


@dataclass(frozen=True)
class _OnChangedRows:
    """A function of blocks that first go through a runner's changes. Workers run it."""

    changes: Sequence[Callable[[Block], Block]]
    function: Callable[[Block], Any]

    def __call__(self, block: Block) -> Any:
        return self.function(_changed(self.changes, block))

    def of_blocks(self, first_row: int, blocks: Iterator[Block]) -> list[Any]:
        return list(map(self, blocks))


def _changed(changes: Sequence[Callable[[Block], Block]], block: Block) -> Block:
    for change in changes:
        block = change(block)
    return block
