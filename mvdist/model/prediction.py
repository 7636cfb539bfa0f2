"""Predict one view's columns from the other views' scores."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.errors import InputError, listing
from mvdist.features.maps import Projection
from mvdist.linalg.confounds import Regression
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer


def with_sample_covariances(embedding: Embedding, rows: Block | None) -> Embedding:
    """Return the embedding with the covariances that `ViewPredictor` needs, from complete rows."""
    if rows is None or len(rows) <= embedding.n_components * len(embedding.maps) + 1:
        return embedding
    scores = Scorer(embedding.maps, embedding.confounding).scored(rows).values
    scores = {view: values - values.mean(axis=0) for view, values in scores.items()}
    joined, divisor = np.hstack(list(scores.values())), len(rows) - 1
    return replace(
        embedding,
        score_covariance=joined.T @ joined / divisor,
        column_covariances={view: rows.values[view].T @ scores[view] / divisor for view in scores},
    )


@dataclass(frozen=True)
class ViewPredictor:
    """Regresses the target's scores on the other views', and its columns on its scores.

    Attributes
    ----------
    scorer : of the views that the prediction is made from
    covariance : between those views' scores and, last, the target's
    patterns : (components, columns), the slopes of the target's columns on its scores
    mean : (columns,), of the target
    """

    scorer: Scorer
    covariance: Array
    patterns: Array
    mean: Array

    @classmethod
    def of(cls, embedding: Embedding, scorer: Scorer, target: object) -> "ViewPredictor":
        """Return the predictor of view `target` from the other views that `scorer` scores."""
        if embedding.score_covariance is None or embedding.column_covariances is None:
            raise InputError(
                "the model cannot predict a view: too few of its training rows had every view, or "
                "it was saved by a release in which its method could not; fit it again"
            )
        if not (isinstance(target, str) and target in embedding.maps):
            raise InputError(f"target must name one of the views {listing(embedding.maps)}")
        given = [view for view in scorer.maps if view != target]
        if not given:
            raise InputError(f"predicting {target!r} needs another view")
        views, count = list(embedding.maps), embedding.n_components
        places = np.concatenate(
            [views.index(v) * count + np.arange(count) for v in (*given, target)]
        )
        covariance = embedding.score_covariance[np.ix_(places, places)]
        of_target = covariance[len(places) - count :, len(places) - count :]
        patterns = Regression.of(of_target, embedding.column_covariances[target].T).slopes
        # Linear scores are centred on the model's mean, which may be robust or weighted.
        first = embedding.maps[target].steps[0]
        mean = first.mean if isinstance(first, Projection) else embedding.training_means(target)
        mean = (embedding.column_origins or {}).get(target, mean)
        return cls(scorer.only(given), covariance, patterns, mean)

    def __call__(self, block: Block) -> Array:
        """Return (rows, columns), with NaN for a row that has none of the other views."""
        scores = np.hstack([self.scorer.scores(view, block) for view in self.scorer.maps])
        n_given = scores.shape[1]
        expected = np.full((len(block), len(self.patterns)), np.nan)
        kinds, kind_of_row = np.unique(~np.isnan(scores), axis=0, return_inverse=True)
        for kind, is_known in enumerate(kinds):
            if is_known.any():
                known, rows = np.flatnonzero(is_known), kind_of_row.ravel() == kind
                with_known = self.covariance[known]
                slopes = Regression.of(with_known[:, known], with_known[:, n_given:]).slopes
                expected[rows] = scores[rows][:, known] @ slopes
        return self.mean + expected @ self.patterns
