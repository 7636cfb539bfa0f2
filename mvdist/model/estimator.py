"""The base of every estimator: the steps around a fit, its fitted attributes, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.frames import with_indicators
from mvdist.data.inputs import Views, as_corpus, named_views, refuse_stacks
from mvdist.data.similarities import with_similarities
from mvdist.engine.inspection import inspect_design, with_stretches
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import BatchSource, SummarySource
from mvdist.errors import InputError, listing, warn
from mvdist.model.catalogue import saved_name
from mvdist.model.files import SavedModel, write_model
from mvdist.model.fitted import FittedModel
from mvdist.model.missing_cells import for_fit, missing_cell_views, refuse_missing_cells, with_fills
from mvdist.model.preprocess import (
    Steps,
    automatic_steps,
    checked_steps,
    refuse_learnt_steps,
    with_fitted_steps,
)
from mvdist.model.tags import Tags
from mvdist.reductions.training_notes import TakeNotes, TrainingNotes
from mvdist.storage.location import Location, PathLike
from mvdist.version import __version__

Fitted = TypeVar("Fitted", bound=FittedModel)


class Estimator(BaseEstimator, ABC, Generic[Fitted]):
    """A method on two or more views.

    A subclass stores its arguments in `__init__`, checks them in `_settings`, and returns its
    fitted model from `_fit`. Neither of those two sets an attribute.

    Attributes
    ----------
    tags : Tags
        What the method supports.
    fitted_ : Embedding or DecisionRule
        The fitted model. Every other attribute `name_` is its field or detail `name`.
    views_ : dict of ViewSpec
        The width and column names of each view, by name.
    n_rows_, n_rows_left_out_ : int
        How many rows the fit learnt from, and how many it could not use.
    design_ : StudyDesign
        Near copies, a series or regressed batches. It exists only if the fit found any.
    provenance_ : dict
        The package version, and the path and version of a stored corpus.
    """

    tags: ClassVar[Tags]
    # The class that `_fit` returns, as which a saved model is loaded.
    fitted_type: ClassVar[type[FittedModel]]

    views_: dict[str, ViewSpec]
    n_rows_: int
    n_rows_left_out_: int
    provenance_: dict[str, Any]

    @property
    def fitted_(self) -> Fitted:
        """The fitted model. Setting it sets every other fitted attribute from it."""
        check_is_fitted(self)
        return vars(self)["fitted_"]

    @fitted_.setter
    def fitted_(self, fitted: Fitted) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]
        self.__dict__.update(fitted.state(), fitted_=fitted)

    @property
    def uses_labels(self) -> bool:
        """Whether a fit with the present parameters learns from `y`."""
        return self.tags.needs_labels

    def fit(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> Self:
        """Fit the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        views : Corpus, list or dict
            A corpus, or an array or DataFrame (rows, columns) for each view. DataFrames are joined
            on their index.
        y : array (rows,) or Series, optional
            Labels, with None for a row without one. A corpus has its own. A method that does not
            use them warns.
        groups : array (rows,) or Series, optional
            Rows with the same value are never split between training and held-out rows.
        ordered : bool, optional
            True if the rows are a series, so that consecutive rows are held out together, and False
            if their order means nothing. By default the fit finds that out.

        Returns
        -------
        self
        """
        corpus = self._training_corpus(views, y, groups, {})
        modelled = [view for view in corpus.views if view != self._confounds]
        return self.fit_from(SummarySource(self.with_checked_kernels(corpus, modelled)), ordered)

    @available_if(lambda estimator: estimator.tags.partial_fit)
    def partial_fit(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> Self:
        """Add a batch of rows. The model is then what `fit` gives on all the batches so far.

        The summary of the batches is kept in memory and by pickling, but not by `save`: use
        `mvdist.retrain` to update a stored model. A batch that fails changes nothing.

        Parameters
        ----------
        views : Corpus, list or dict
            The batch, in any form that `fit` takes, with the views and columns of the first batch.
        y, groups : array (rows,) or Series, optional
            The batch's labels, and the groups that validation keeps together.
        ordered : bool, optional
            Whether the batch's rows are a series. By default that is found out.

        Returns
        -------
        self
        """
        earlier, earlier_params = getattr(self, "batches_", (None, None))
        known = self.views_ if hasattr(self, "fitted_") else {}
        params = self.get_params(deep=False)
        shaping = repr({name: params[name] for name in params if name != "n_components"})
        if known and not earlier:
            raise InputError(
                "partial_fit cannot go on from fit or from a saved model, which keep no moments; "
                "call it on a new estimator for every batch, the first one too"
            )
        if earlier and earlier_params != shaping:
            raise InputError("between calls of partial_fit, only n_components may change")
        source = BatchSource(self._training_corpus(views, y, groups, known), earlier)
        refuse_learnt_steps(self._steps(self._runner(source)))
        if known:
            _require_same_views(known, source.corpus)
        estimator = clone(self)
        if params.get("route") == "auto":
            estimator.set_params(route="covariance")
        fitted = estimator.fit_from(source, ordered).fitted_
        self.fitted_ = replace(fitted, views=known or fitted.views)
        self.batches_ = (source.total, shaping)
        return self

    def fit_from(self, source: SummarySource, ordered: bool | None = None) -> Self:
        """Fit from a source of summaries, as `fit`, `partial_fit` and `mvdist.retrain` all do.

        Parameters
        ----------
        source : SummarySource
            The training corpus, with any cache of its summaries.
        ordered : bool, optional
            Whether the rows are a series. By default the corpus says so, or it is found out.

        Returns
        -------
        self
        """
        corpus, passes = source.corpus, self._runner(source)
        steps = self._steps(passes)
        # A mistake in a parameter should not have to wait for any rows.
        self._settings(passes)
        design = inspect_design(corpus, passes.confounds, ordered)
        cut = with_stretches(design, corpus, passes.confounds, for_classes=self.tags.needs_labels)
        passes = replace(passes, design=cut)
        if steps := steps | automatic_steps(getattr(self, "preprocess", None), passes):
            passes = with_fitted_steps(passes, steps)
        fitted = self._fit_model(passes)
        notes = passes.notes or TrainingNotes()
        fitted = replace(
            fitted,
            views=dict(corpus.views),
            n_rows_left_out=passes.n_rows - fitted.n_rows,
            missing_cell_views=missing_cell_views(passes.views, steps, self.tags) or None,
            provenance={"mvdist_version": __version__, "corpus": corpus.origin()},
            fingerprints=notes.fingerprints,
            column_means=dict(notes.column_means) or None,
            preprocessing=passes.preprocessing or None,
            design=design.for_model() or None,
            ordered=None if ordered is None else bool(ordered),
        )
        self.fitted_ = self._reviewed(fitted, passes)
        return self

    def check(self, corpus: Corpus) -> None:
        """Raise what `fit` would for these parameters and views, without reading a row.

        Parameters
        ----------
        corpus : Corpus
            The rows that are to be fitted.
        """
        passes = self._runner(SummarySource(corpus))
        self._steps(passes)
        self._settings(passes)

    def with_checked_kernels(self, corpus: Corpus, views: list[str]) -> Corpus:
        """Check any precomputed kernels, after which the method can fit any subset of their rows.

        Parameters
        ----------
        corpus : Corpus
            All the training rows.
        views : list of str
            The views to be modelled.

        Returns
        -------
        Corpus
            The same rows.
        """
        precomputed = self._precomputed_views(views)
        steps = checked_steps(getattr(self, "preprocess", None), views) if precomputed else {}
        for view in precomputed:
            if view in steps or corpus.views[view].missing_cells:
                raise InputError(
                    f"the kernel of view {view!r} is precomputed, so it can have no preprocess "
                    "and no missing cells"
                )
        return with_similarities(corpus, precomputed)

    def save(self, path: PathLike) -> None:
        """Write the fitted model as arrays and JSON, for `mvdist.load_model`.

        Parameters
        ----------
        path : str or Path
            A folder or URL that is new, empty or an earlier model's.
        """
        write_model(Location.of(path), self.saved())

    def saved(self) -> SavedModel:
        """Return what a model file holds.

        Returns
        -------
        SavedModel
            The method's name, the parameters and the fitted attributes.
        """
        check_is_fitted(self)
        if not issubclass(self.fitted_type, returned := type(self.fitted_)):
            raise InputError(
                f"this {type(self).__name__} cannot be saved, as it would not load as a "
                f"{returned.__name__}; give its class `fitted_type = {returned.__name__}`"
            )
        return SavedModel(saved_name(type(self)), self.get_params(deep=False), self.fitted_.state())

    def restore(self, state: Mapping[str, Any]) -> Self:
        """Take on the fitted attributes that a model file holds.

        Parameters
        ----------
        state : dict
            The attributes by name, as `saved` gave them in this release or an earlier one.

        Returns
        -------
        self
        """
        self.fitted_ = self.fitted_type.from_state(state)  # type: ignore[assignment]
        return self

    @abstractmethod
    def _settings(self, passes: PassRunner) -> Any:
        """Return the parameters, checked against the views' shapes, as `_fit` takes them."""

    @abstractmethod
    def _fit(self, passes: PassRunner, settings: Any) -> Fitted:
        """Return the model that is fitted to the rows which `passes` reads."""

    def _fit_model(self, passes: PassRunner) -> Fitted:
        """Call `_fit`. A base class adds here the steps that come before and after every fit."""
        return self._fit(passes, self._settings(passes))

    def _reviewed(self, fitted: Fitted, passes: PassRunner) -> Fitted:
        """Return the finished model with anything that a base class finds out about it."""
        return fitted

    def _precomputed_views(self, views: list[str]) -> list[str]:
        """Return those of the views that the parameters declare to be kernel matrices."""
        return []

    def _steps(self, passes: PassRunner) -> Steps:
        """Return the parameter `preprocess`, checked. A method need only declare it."""
        steps = checked_steps(getattr(self, "preprocess", None), passes.views)
        steps = with_fills(steps, passes.views)
        accepted = missing_cell_views(passes.views, steps, self.tags)
        refuse_missing_cells(passes.all_views, accepted, passes.confounds)
        return steps

    def _check_views(self, corpus: Corpus) -> None:
        """Raise if the method cannot be fitted to these views, whatever its parameters."""
        if len(corpus.views) < 2:
            raise InputError(
                f"{type(self).__name__} needs two or more views, as in fit([X, Y]), but got "
                f"{listing(corpus.views) or 'none'}"
            )
        if corpus.pairing_error and self.tags.needs_pairs:
            raise InputError(corpus.pairing_error)

    def _notes_to_take(self, corpus: Corpus) -> TakeNotes:
        takes_columns = not self.tags.column_moments
        return TakeNotes(corpus.views, takes_columns, takes_columns and self.tags.predicts_views)

    def _runner(self, source: SummarySource) -> PassRunner:
        corpus, confounds = source.corpus, self._confounds
        self._check_views(corpus)
        if confounds is not None:
            _check_confounds(confounds, corpus)
        passes = PassRunner(source, confounds, self._notes_to_take(corpus))
        if self.tags.two_views_only and len(passes.views) != 2:
            raise InputError(
                f"{type(self).__name__} takes two views, but got {len(passes.views)}; use GCCA"
            )
        return passes

    @property
    def _confounds(self) -> Any:
        confounds = getattr(self, "confounds", None)
        if confounds is not None and not self.tags.confounds:
            raise InputError(f"the tags of {type(self).__name__} say that it takes no confounds")
        return confounds

    def _training_corpus(
        self, views: Views, y: Any, groups: Any, known: Mapping[str, ViewSpec]
    ) -> Corpus:
        """`known` has the views of earlier batches, whose names and levels this one must share."""
        # Named first, so that fit(X, Y) gets its error and no warning about y.
        named = {} if isinstance(views, Corpus) else named_views(views, list(known) or None)
        if y is not None and not self.uses_labels:
            warn(
                f"{type(self).__name__} does not learn from y with these settings; leave it out, "
                "or use a method for labels, such as ClusterCCA or DIABLO"
            )
        if isinstance(views, Corpus):
            return self._with_missing_cells(as_corpus(views, y, groups))
        if isinstance(name := self._confounds, str) and name in named:
            named[name] = with_indicators(named[name], known[name].column_names if known else ())
        corpus = as_corpus(named, y, groups)
        if not (self.tags.images or self.tags.stacks):
            refuse_stacks(corpus)
        return self._with_missing_cells(corpus)

    def _with_missing_cells(self, corpus: Corpus) -> Corpus:
        if self._confounds is not None:
            _check_confounds(self._confounds, corpus)
        return for_fit(self, corpus, self._confounds)

    def _new_corpus(self, views: Views, y: Any = None) -> Corpus:
        """Return rows for the fitted model, or raise if there is none yet."""
        return self.fitted_.as_corpus(views, y)


def _check_confounds(confounds: object, corpus: Corpus) -> None:
    if not (isinstance(confounds, str) and confounds in corpus.views):
        got = repr(confounds) if isinstance(confounds, str) else f"a {type(confounds).__name__}"
        raise InputError(
            f"confounds must be the name of one of the views {listing(corpus.views)}, got {got}; "
            "pass them as a view, as in fit({'x': X, 'y': Y, 'covariates': Z})"
        )
    if len(corpus.views) < 3:
        raise InputError(f"two or more views are needed besides the confounds {confounds!r}")


def _require_same_views(known: Mapping[str, ViewSpec], batch: Corpus) -> None:
    if list(known) != list(batch.views):
        raise InputError(f"each batch needs the views {listing(known)}, in that order")
    for view, spec in known.items():
        if spec.order_of(batch.views[view], view) is not None:
            raise InputError(f"view {view!r} has its columns in another order than the first batch")
