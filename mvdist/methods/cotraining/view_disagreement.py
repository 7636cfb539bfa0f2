"""Finding the rows in which one view shows a class and another shows only background."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, warn
from mvdist.methods.cotraining.detector import FEWEST_ROWS, Detector, disagreeing
from mvdist.methods.cotraining.detector_fitting import DetectorSettings, fit_detector
from mvdist.methods.cotraining.view_samples import sample_views
from mvdist.model.classifier import Classifier
from mvdist.model.decider import Decider, Rule
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.parameters import seed_of
from mvdist.model.preprocess import Preprocess
from mvdist.model.tables import Table
from mvdist.model.tags import Tags
from mvdist.reductions.usable_rows import count_views

# By the number of background views in a pair.
_VERDICTS = np.array(["redundant foreground", "disagreement", "redundant background", None])


@dataclass(frozen=True, kw_only=True, eq=False)
class DisagreementRule(DecisionRule):
    """Decides True for a row of which any two views disagree, by a fitted `detector`."""

    detector: Detector

    def rule(self) -> Rule:
        return partial(_decisions, self.detector)

    def findings(self) -> dict[str, Any]:
        return {"Background": self.detector.findings()}

    def predictions(self, corpus: Corpus) -> Table:
        decider = self.decider(corpus)
        if len(decider.views) < 2:
            raise InputError(f"disagreement takes two views, but got only {listing(decider.views)}")
        of_block = partial(_table, self.detector, decider)
        return Table(corpus, decider.views, of_block, "predictions", "Predicting")


class ViewDisagreement(Classifier):
    """Conditional view entropy (Christoudias, Urtasun and Darrell, 2008). It needs no labels.

    A foreground class occurs only with itself or with background, and background with anything. So
    a view that shows background leaves the other view uncertain. Two views of a row disagree if one
    is background and the other is not, and `predict` is True if any two do.

    The entropies come from Gaussian kernels on reference rows or, where that parts the rows better,
    from clusters of each view.

    A fit takes two passes and holds samples of a fixed size. A row costs up to n_references² steps.

    Parameters
    ----------
    n_components : int, None or "auto", default="auto"
        How many principal components of each view to use. "auto" takes whichever of 2, 4, 8 and 16
        parts the entropies best, and None uses the columns as they are.
    threshold : {"auto", "split", "mean"} or float, default="auto"
        The entropy from which a view is background. "auto" splits the entropies only if they
        clearly form two groups, and else flags nothing. "split" always splits them. "mean" is the
        paper's rule, and a number is in nats.
    n_references : int, default=500
        How many rows the kernel density estimates rest on, from 30 to 5,000.
    corrected : bool, default=True
        Whether to divide by the references' density, which otherwise hides a common background, and
        let no row rest on its own kernel. False gives the plain estimate.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Decides the samples, with the rows' ids.

    Attributes
    ----------
    thresholds_ : dict of float
        By (view, given view), in the order of the columns of `entropies`. It is infinite if no row
        is background, and NaN if the given view is not judged by its entropy.
    separations_ : dict of float
        By pair of views, the share of the entropies' variance that two groups explain.
    classes_ : ndarray of shape (2,)
        False and True.
    n_rows_, n_rows_left_out_ : int
        How many rows have two or more views, and how many do not.

    Notes
    -----
    The formulas are mvdist's own reading of the authors' slides, which give none. Results can
    differ from the authors'.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> shown = np.tile(rng.choice([0, 8, -8], 300), (2, 1))
    >>> shown[0, :70] = shown[1, 70:140] = 0
    >>> views = [means[:, None] + rng.normal(size=(300, 2)) for means in shown]
    >>> flags = ViewDisagreement().fit(views).predict(views)
    >>> bool(np.mean(flags == (shown[0] != shown[1])) > 0.98)
    True
    """

    tags = Tags(invents_classes=True, partial_rows=True, wide_views=True)
    fitted_type = DisagreementRule

    fitted_: DisagreementRule

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        threshold: float | str = "auto",
        n_references: int = 500,
        corrected: bool = True,
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.threshold = threshold
        self.n_references = n_references
        self.corrected = corrected
        self.preprocess = preprocess
        self.random_state = random_state

    @property
    def thresholds_(self) -> dict[tuple[str, str], float]:
        """The entropy from which a row is background, by (view, given view)."""
        thresholds = {}
        for (first, second), pair in self.fitted_.detector.by_views.items():
            for side, views in enumerate([(second, first), (first, second)]):
                if pair is None or pair.sides[side].partners is not None:
                    thresholds[views] = np.nan
                else:
                    thresholds[views] = pair.sides[side].threshold or np.inf
        return thresholds

    @property
    def separations_(self) -> dict[tuple[str, str], float]:
        """The share of the entropies' variance that two groups explain, by pair of views."""
        pairs = self.fitted_.detector.by_views
        return {views: pair.separation if pair else np.nan for views, pair in pairs.items()}

    def entropies(self, views: Views) -> Any:
        """Give each row the entropy of each view, given what the row shows in another.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.

        Returns
        -------
        array (rows, ordered pairs of views)
            In nats, in the order of `thresholds_`; NaN if the row lacks the given view. DataFrames
            give a DataFrame, and a corpus gives a Dask array.
        """
        return self._in_columns(views, _entropies, _names(self.fitted_.detector), np.float64)

    def verdicts(self, views: Views) -> Any:
        """Say for each row whether each pair of its views agree, and on what.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.

        Returns
        -------
        array (rows, pairs of views)
            "redundant foreground", "redundant background", "disagreement", or None if the row lacks
            either view. DataFrames give a DataFrame, and a corpus gives a Dask array.
        """
        names = [" and ".join(views) for views in self.separations_]
        return self._in_columns(views, _verdicts, names, object)

    def _in_columns(
        self, views: Views, function: Callable[..., Any], names: list[str], dtype: type
    ) -> Any:
        """Return `function(detector, decider, block)` of every row, with these column names."""
        of_rows = partial(function, self.fitted_.detector)
        values = self._of_rows(
            views, lambda decider: partial(of_rows, decider), (len(names),), dtype
        )
        return values.set_axis(names, axis=1) if hasattr(values, "columns") else values

    def _settings(self, passes: PassRunner) -> tuple[DetectorSettings, int]:
        parameters = self.n_components, self.threshold, self.n_references, self.corrected
        return DetectorSettings.of(*parameters), seed_of(self.random_state)

    def _fit(self, passes: PassRunner, settings: tuple[DetectorSettings, int]) -> DisagreementRule:
        detector_settings, seed = settings
        samples, _, n_paired = sample_views(passes, seed)
        detector = fit_detector(passes, samples, detector_settings, seed)
        if skipped := [
            " and ".join(views) for views, pair in detector.by_views.items() if not pair
        ]:
            message = f"under {FEWEST_ROWS} rows have both of {listing(skipped)}"
            if not any(detector.pairs):
                raise InputError(f"{message}, which is too few to estimate entropies")
            warn(f"{message}, so these views are not compared")
        return DisagreementRule(
            n_rows=n_paired,
            classes=np.array([False, True]),
            detector=detector,
        )


def _decisions(detector: Detector, block: Block) -> Array:
    """Return (rows, 2), whose margin is how far an entropy must move to change the answer."""
    margins = np.full(len(block), np.nan)
    for _, excess in detector.excesses(block):
        nearer = np.maximum(np.abs(excess).min(axis=1), np.finfo(float).tiny)
        margins = np.fmax(margins, np.where(disagreeing(excess), nearer, -nearer))
    # One view has nothing to disagree with.
    margins[np.isnan(margins) & (count_views(block) > 0)] = -1
    return margins[:, None] * [-0.5, 0.5]


def _entropies(detector: Detector, decider: Decider, block: Block) -> Array:
    return detector.entropies(decider.in_order(block))


def _verdicts(detector: Detector, decider: Decider, block: Block) -> Any:
    excess = np.stack(list(dict(detector.excesses(decider.in_order(block))).values()), axis=1)
    return _VERDICTS[np.where(np.isnan(excess[..., 0]), -1, (excess >= 0).sum(axis=2))]


def _names(detector: Detector) -> list[str]:
    return [f"{a} given {b}" for views in detector.by_views for b, a in (views, views[::-1])]


def _table(detector: Detector, decider: Decider, block: Block) -> pd.DataFrame:
    verdicts = _verdicts(detector, decider, block)
    has_view = np.any([block.present[view] for view in decider.views], axis=0)
    flags = pd.arrays.BooleanArray((verdicts == "disagreement").any(axis=1), ~has_view)
    pairs = [f"verdict_{first}_{second}" for first, second in detector.by_views]
    entropies = [f"entropy_{name.replace(' given ', '_given_')}" for name in _names(detector)]
    parts = [
        pd.DataFrame({"id": block.ids, "disagrees": flags}),
        pd.DataFrame(verdicts, columns=pairs, dtype="string"),
        pd.DataFrame(_entropies(detector, decider, block), columns=entropies),
    ]
    return pd.concat(parts, axis=1)
