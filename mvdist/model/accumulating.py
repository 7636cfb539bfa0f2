"""`partial_fit`, for the methods whose one pass gives all that they need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn.base import clone

from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block
from mvdist.data.inputs import Views, as_corpus, named_views
from mvdist.engine.passes import reduce
from mvdist.engine.remembering import Remembering, Value
from mvdist.errors import InputError, listing
from mvdist.model.estimator import Estimator
from mvdist.model.files import SavedModel


@dataclass(frozen=True)
class _Running:
    """The summary of the batches so far, and the parameters that shaped it."""

    summary: Any
    n_rows: int
    params: str


class Accumulating(Estimator):
    def partial_fit(self, views: Views, y: Any = None, *, groups: Any = None) -> Self:
        """Add a batch of rows. The model is then what `fit` gives on all the batches so far.

        The moments are kept in memory and by pickling, but not by `save`; `mvdist.retrain` is the
        way to update a stored model. A batch that fails changes nothing.
        """
        running, known = getattr(self, "running_", None), getattr(self, "views_", None)
        params = self.get_params(deep=False)
        shaping = repr({name: own for name, own in params.items() if name != "n_components"})
        if known and not running:
            raise InputError(
                "partial_fit cannot go on from fit or from a saved model, which keep no moments; "
                "call it on a new estimator for every batch, the first one too"
            )
        if running and running.params != shaping:
            raise InputError("between calls of partial_fit, only n_components may change")
        if not isinstance(views, Corpus):
            views = self._with_indicators(named_views(views, known and list(known)), known or {})
        batch = as_corpus(views, y, groups)
        if known:
            _require_same_views(known, batch)
        rows, fresh = _AllBatches(batch, running), clone(self)
        if params.get("route") == "auto":
            fresh.set_params(route="covariance")
        fresh.fit(rows)
        for name in self._fitted_state():
            delattr(self, name)
        self.__dict__.update(fresh._fitted_state())
        self.views_ = known or self.views_
        self.running_ = _Running(rows.merged, rows.n_rows, shaping)
        return self

    def _saved(self) -> SavedModel:
        saved = super()._saved()
        return replace(saved, state={k: v for k, v in saved.state.items() if k != "running_"})


def _require_same_views(known: Any, batch: Corpus) -> None:
    if list(known) != list(batch.views):
        raise InputError(f"each batch needs the views {listing(known)}, in that order")
    for view, spec in known.items():
        if spec.order_of(batch.views[view], view) is not None:
            raise InputError(f"view {view!r} has its columns in another order than the first batch")


class _AllBatches(Remembering):
    """Answers the first pass of a fit, or that pass again in more precision, and no other."""

    def __init__(self, batch: Corpus, earlier: _Running | None) -> None:
        self._batch, self._earlier = batch, earlier
        self._title: str | None = None
        self.views, self.pairing_error = batch.views, batch.pairing_error
        self.n_rows = batch.n_rows + (earlier.n_rows if earlier else 0)
        self.n_blocks, self.block_bytes = batch.n_blocks, batch.block_bytes
        self.text_ids = batch.text_ids
        self.has_labels, self.has_groups = batch.has_labels, batch.has_groups

    def summary(self, views: Sequence[str], reduction: Any, title: str) -> Any:
        self._title = self._title or title
        if title != self._title:
            raise _needs_the_rows(title)
        self.merged = reduce(self._batch, views, reduction, title)
        if self._earlier:
            self.merged = reduction.merge(self._earlier.summary, self.merged)
        return self.merged

    def kept(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        return choose()[0]

    def first_rows(self, count: int) -> Block:
        return self._batch.first_rows(count)

    def plain_rows(self) -> Corpus:
        return self._batch

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        raise _needs_the_rows("reading")


def _needs_the_rows(purpose: str) -> InputError:
    return InputError(
        f"this fit needs another pass over the rows ({purpose.lower()}), and partial_fit keeps "
        "none; use fit, or start with a batch of more rows than columns"
    )
