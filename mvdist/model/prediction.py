"""Predict one view's columns from the other views' scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from mvdist.arrays import Array, Positions
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.errors import InputError, listing
from mvdist.features.maps import Projection
from mvdist.linalg.confounds import Regression
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.model.tables import Table


def with_sample_covariances(embedding: Embedding, rows: Block | None) -> Embedding:
    """Return the embedding with the covariances that `ViewPredictor` needs, from complete rows."""
    if rows is None:
        return embedding
    # A ridge that was chosen for just these rows makes up for their being few.
    has_ridge = embedding.prediction_ridge and len(rows) >= embedding.n_rows
    if len(rows) <= embedding.n_components * len(embedding.maps) + 1 and not has_ridge:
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
    covariance : between those views' scores, with any ridge added, and, last, the target's
    patterns : (components, columns), the slopes of the target's columns on its scores
    mean : (columns,), of the target
    is_sum : whether the target's scores are the sum of the others', given or not
    """

    scorer: Scorer
    covariance: Array
    patterns: Array
    mean: Array
    is_sum: bool = False

    @classmethod
    def of(cls, embedding: Embedding, scorer: Scorer, target: object) -> "ViewPredictor":
        """Return the predictor of view `target` from the other views that `scorer` scores."""
        if embedding.score_covariance is None or embedding.column_covariances is None:
            raise InputError(
                "the model cannot predict a view: too few of its training rows had every view, or "
                "it was saved by a release in which its method could not; fit it again"
            )
        if not (isinstance(target, str) and target in embedding.maps):
            raise InputError(
                f"target (--target) must name one of the views {listing(embedding.maps)}"
            )
        given = [view for view in scorer.maps if view != target]
        if not given:
            raise InputError(f"predicting {target!r} needs another view")
        views, count = list(embedding.maps), embedding.n_components
        if (slopes := (embedding.target_slopes or {}).get(target)) is not None:
            # The sum of all the other views' scores stands in for the target's.
            members = [*(np.equal(views, view) for view in given), np.not_equal(views, target)]
            sums = np.kron(members, np.eye(count))
            covariance, mean = (
                sums @ embedding.score_covariance @ sums.T,
                embedding.training_means(target),
            )
            return cls(scorer.only(given), covariance, slopes, mean, is_sum=True)
        places = np.concatenate(
            [views.index(v) * count + np.arange(count) for v in (*given, target)]
        )
        covariance = embedding.score_covariance[np.ix_(places, places)]
        if embedding.prediction_ridge and embedding.score_penalties:
            penalties = [embedding.score_penalties[view] for view in given]
            of_given = block_diag(*penalties, np.zeros((count, count)))
            covariance = covariance + embedding.prediction_ridge[target] * of_given
        of_target = covariance[len(places) - count :, len(places) - count :]
        patterns = Regression.of(of_target, embedding.column_covariances[target].T).slopes
        # Linear scores are centred on the model's mean, which may be robust or weighted.
        first = embedding.maps[target].steps[0]
        mean = first.mean if isinstance(first, Projection) else embedding.training_means(target)
        mean = (embedding.column_origins or {}).get(target, mean)
        return cls(scorer.only(given), covariance, patterns, mean)

    def slopes(self, known: Positions) -> Array:
        """Return the slopes of the target's scores on the given scores at these positions."""
        with_known = self.covariance[known]
        n_given = len(self.covariance) - len(self.patterns)
        # The known terms of a sum need no regression, which collinear scores would spoil.
        terms = self.is_sum * np.eye(len(self.patterns))[known % len(self.patterns)]
        with_rest = with_known[:, n_given:] - with_known[:, known] @ terms
        return terms + Regression.of(with_known[:, known], with_rest).slopes

    def __call__(self, block: Block) -> Array:
        """Return (rows, columns), with NaN for a row that has none of the other views."""
        scores = np.hstack([self.scorer.scores(view, block) for view in self.scorer.maps])
        expected = np.full((len(block), len(self.patterns)), np.nan)
        kinds, kind_of_row = np.unique(~np.isnan(scores), axis=0, return_inverse=True)
        for kind, is_known in enumerate(kinds):
            if is_known.any():
                known, rows = np.flatnonzero(is_known), kind_of_row.ravel() == kind
                expected[rows] = scores[rows][:, known] @ self.slopes(known)
        return self.mean + expected @ self.patterns


def target_view(embedding: Embedding, corpus: Corpus, target: str | None) -> str | None:
    """Return the `target` if one is named, or else the method's own, or the one absent view."""
    absent = [view for view in embedding.maps if view not in corpus.views]
    absent = list(embedding.target_slopes or absent)
    return absent[0] if target is None and len(absent) == 1 else target


def predicted_view_table(embedding: Embedding, corpus: Corpus, target: str | None) -> Table:
    """Return the table of each row's id and predicted columns, which `mvdist predict` writes."""
    target = target_view(embedding, corpus, target)
    predictor = ViewPredictor.of(embedding, embedding.scorer(corpus), target)
    of_block = partial(
        rows_by_id, predictor, table_names(str(target), embedding.views[str(target)])
    )
    return Table(corpus, predictor.scorer.views, of_block, "predictions", "Predicting")


def table_names(view: str, spec: ViewSpec) -> list[str]:
    """Return the names of a view's columns in a table that starts with the column "id"."""
    names = (
        list(spec.column_names) if spec.columns else [f"{view}_{at}" for at in range(spec.width)]
    )
    return [f"{view}_id" if name == "id" else name for name in names]


def rows_by_id(of_block: Callable[[Block], Array], names: list[str], block: Block) -> pd.DataFrame:
    """Return a block's ids beside what `of_block` gives, whose columns have these `names`."""
    columns = pd.DataFrame(of_block(block), columns=names)
    return pd.concat([pd.DataFrame({"id": block.ids}), columns], axis=1)
