"""Cross-view bootstrapping: one view's classifier labels the rows that the others learn from."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Codes
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, suggestion, warn
from mvdist.methods.cotraining.base import PseudoLabelClassifier
from mvdist.methods.cotraining.state import CoTrainingSettings, CoTrainingState, codes_for
from mvdist.methods.cotraining.view_classifiers import ViewClassifiers
from mvdist.model.decider import class_array
from mvdist.model.parameters import PerView
from mvdist.model.preprocess import Preprocess
from mvdist.model.unlabelled import blank_labels
from mvdist.reductions.classes import ClassCounts, Counts, class_codes
from mvdist.reductions.combined import Together


class CrossViewBootstrap(PseudoLabelClassifier):
    """Cross-view bootstrapping (Christoudias, Urtasun and Darrell, 2008).

    The source view's classifier learns from the labelled rows, and labels the others. Each other
    view learns from its labelled rows, if it has any, and from those guesses, less the rows in
    which it disagrees with the source. `predict_proba` is the normalised product of the
    probabilities from a row's views, which ranks rows well but is not calibrated.

    A fit takes five passes, and four without the filter. The client holds a sample of each view,
    and the features of the rows that the classifiers are fitted on.

    Parameters
    ----------
    estimator : classifier, str, dict, or a list or dict of them by view, optional
        A scikit-learn classifier, its name, or a dict of "name" and its parameters. The default is
        class-balanced logistic regression. The source's may be already trained: wrap it
        in scikit-learn's `FrozenEstimator`, and no labels are needed.
    source : str, default="auto"
        The view that labels rows for the others. "auto" is the one with a frozen classifier, or
        else the one whose labelled rows cover the most classes and, of those, are most.
    filtered : bool or dict, default=True
        Whether `ViewDisagreement` keeps labels from passing between views of a row that disagree;
        or a dict of its parameters.
    n_components : int, None or "auto", or one for each view, default="auto"
        How many principal components a classifier sees, or None for the view's columns. "auto" is
        None for a classifier of yours, and 20 or more for the default.
    max_rows : int, default=20_000
        The most rows with given labels, and the most with guessed ones, that are learnt from.
    unlabelled : {-1, None, "auto"}, default="auto"
        -1 if that marks a row without a label, or None if -1 is a class. "auto" refuses -1.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Decides samples and ties, with the rows' ids, and seeds the classifiers.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, in the order of `predict_proba`'s columns.
    source_ : str
        The view that labelled the rows.
    estimators_ : dict
        Each view's fitted classifier, which takes that view's `features_`. In a loaded model it is
        a `SavedEstimator`, with the same parameters, arrays and predictions.
    features_ : dict
        Each view's map to the columns that its classifier sees, or None for the view's columns.
    n_labelled_, n_added_ : dict of int
        How many rows each view learnt from with given labels, and with guessed ones.
    detector_ : Detector or None
        The fitted filter.
    n_rows_, n_rows_left_out_ : int
        How many rows have any view, and how many have none.

    Notes
    -----
    This is mvdist's own reading of the authors' slides, which give no formulas. Results can differ
    from the authors'.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = np.resize(["cat", "dog"], 200)
    >>> audio, video = (rng.normal(size=(200, 5)) + 3 * (truth == "cat")[:, None] for _ in range(2))
    >>> video[:4] = np.nan
    >>> labels = [*truth[:4], *[None] * 196]
    >>> model = CrossViewBootstrap().fit({"audio": audio, "video": video}, labels)
    >>> model.source_, model.score({"video": video[4:]}, truth[4:]) > 0.98
    ('audio', True)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        source: str = "auto",
        filtered: bool | Mapping[str, Any] = True,
        n_components: PerView[int | str | None] = "auto",
        max_rows: int = 20_000,
        unlabelled: int | str | None = "auto",
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.source = source
        self.filtered = filtered
        self.n_components = n_components
        self.max_rows = max_rows
        self.unlabelled = unlabelled
        self.preprocess = preprocess
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> CoTrainingSettings:
        if not isinstance(self.source, str) or self.source not in ("auto", *passes.views):
            hint = suggestion(str(self.source), passes.views)
            raise InputError(f"source must name a view, got {self.source!r}; {hint}")
        settings = super()._settings(passes)
        frozen = settings.frozen
        if frozen and (len(frozen) > 1 or self.source not in ("auto", *frozen)):
            raise InputError(
                f"only the source's estimator can be frozen, but that of {listing(frozen)} is; "
                "give a list or dict with None for the views that are to learn"
            )
        for view in frozen:
            if isinstance(settings.widths[view], int):
                raise InputError(f"n_components cannot reduce {view!r}, whose estimator is frozen")
            _check_trained_on(view, passes.views[view], settings.estimators[view])
        return settings

    def _classes(
        self, passes: PassRunner, settings: CoTrainingSettings
    ) -> tuple[NDArray[Any], Counts]:
        if not settings.frozen:
            return super()._classes(passes, settings)
        classes = class_array(settings.estimators[settings.frozen[0]].classes_.tolist())
        if not passes.corpus.has_labels:
            return classes, {}
        counts = passes.run(ClassCounts(list(passes.views)), "Counting classes")
        allowed = (*classes, *(blank_labels(self.unlabelled) or ()))
        if unknown := [label for label in counts if label not in allowed]:
            raise InputError(
                f"the labels {listing(unknown)} are not among the frozen estimator's classes "
                f"{listing(classes)}; give None for no label, or set unlabelled=-1"
            )
        return classes, counts

    def _add_guesses(self, state: CoTrainingState) -> dict[str, Any]:
        source = self._source(state)
        state.train([source])
        unknown = np.delete(state.classes, codes_for(source, state.given))
        if len(unknown) and not state.settings.frozen:
            warn(
                f"the source {source!r} has no labelled row that shows {listing(unknown)}, so it "
                "teaches such rows as other classes; label some, or use CoTraining"
            )
        classifiers, targets = state.classifiers, [view for view in state.maps if view != source]
        samplers = {
            target: state.sampler(
                partial(_eligible, classifiers, source, target),
                partial(classifiers.examples_from, source, target),
                [min(state.settings.max_rows, state.n_unlabelled)],
            )
            for target in targets
        }
        samples = state.passes.run(Together(samplers), "Labelling rows")
        state.guessed += [sample.rows for sample in samples.values()]
        state.train(targets)
        return {"source": source}

    def _source(self, state: CoTrainingState) -> str:
        if self.source in state.maps:
            return self.source
        if state.settings.frozen:
            return state.settings.frozen[0]
        codes = {view: codes_for(view, state.given) for view in state.maps}
        return max(codes, key=lambda view: (len(np.unique(codes[view])), len(codes[view])))


def _check_trained_on(view: str, spec: ViewSpec, estimator: Any) -> None:
    if not hasattr(estimator, "classes_"):
        raise InputError(f"the frozen estimator of view {view!r} is not fitted")
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    width = getattr(estimator, "n_features_in_", spec.width)
    if width != spec.width or (names and spec.columns not in (None, names)):
        raise InputError(
            f"the frozen estimator was fitted on other columns than those of view {view!r}, or on "
            f"another order: it expects {listing(names) or f'{width:,} columns'}"
        )


def _eligible(
    classifiers: ViewClassifiers, source: str, target: str, block: Block
) -> tuple[Codes, float]:
    """For `TopRows`: one group of the unlabelled rows that have both views and do not disagree."""
    pair = replace(block, present={view: block.present[view] for view in (source, target)})
    rows = pair.is_complete() & (class_codes(classifiers.classes, block) < 0)
    groups = np.full(len(block), -1)
    groups[rows] += classifiers.agreeing_with(source, pair.take(rows))[target]
    return groups, 0.0
