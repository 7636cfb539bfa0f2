"""A fitted group factor model: the scores of one view, and what all of a row's views give."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from mvdist.arrays import Array, Mask, Matrix, dense, reciprocal
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.errors import InputError, listing
from mvdist.features.maps import Chain, Projection, Rescale
from mvdist.linalg.covariance import pair_correlations
from mvdist.methods.factor_analysis.posterior import Cells, Loadings, RowFactors
from mvdist.methods.factor_analysis.rows import Centring
from mvdist.model.embedding import Embedding
from mvdist.model.prediction import rows_by_id, table_names
from mvdist.model.scores import Scorer
from mvdist.model.tables import Table
from mvdist.records import storable


@storable("factor_scores")
@dataclass(frozen=True)
class FactorScores(Projection):
    """E[z] given one view's observed cells. For complete rows it is the projection."""

    loadings: Loadings

    @classmethod
    def of(cls, mean: Array, loadings: Loadings) -> "FactorScores":
        weighted = loadings.mean * loadings.precisions[:, None]
        return cls(mean, weighted @ uncertainty(loadings), loadings)

    def __call__(self, rows: Matrix) -> Array:
        if not np.isnan(rows.data if sparse.issparse(rows) else rows).any():
            return super().__call__(rows)
        cells = Cells.of(np.subtract(dense(rows), self.mean), np.ones(rows.shape[0], bool))
        return RowFactors.of([self.loadings], [cells]).mean


def uncertainty(loadings: Loadings) -> Array:
    """Return the covariance (factors, factors) of z given a complete row of one view."""
    information = loadings.second_moment(loadings.precisions)
    return np.asarray(np.linalg.inv(np.eye(len(information)) + information), np.float64)


@dataclass(frozen=True, kw_only=True, eq=False)
class FactorEmbedding(Embedding):
    """An `Embedding` whose maps are `FactorScores`, with each view's `loadings` W.

    `score_covariance` is the model's own, and `measured_covariances` (factors, views, views) are
    those of the training scores.
    """

    centring: Centring
    loadings: dict[str, Array]
    measured_covariances: Array

    @property
    def posteriors(self) -> dict[str, Loadings]:
        """Each view's loadings with their uncertainty, and its noise."""
        return {view: chain.steps[0].loadings for view, chain in self.maps.items()}  # type: ignore[attr-defined]

    def pair_correlations(self) -> dict[tuple[str, str], Array]:
        pairs = list(product(range(len(self.maps)), range(len(self.maps))))
        correlations = pair_correlations(self.measured_covariances, pairs)
        return dict(zip(product(self.maps, self.maps), correlations, strict=True))

    def has_components(self) -> dict[str, Mask]:
        return {
            view: np.count_nonzero(loadings, axis=0) > 0 for view, loadings in self.loadings.items()
        }

    def counterparts(self, other: Embedding) -> dict[str, Array]:
        """Match the factors by their loadings: two fits seldom have them in the same order."""
        if not (isinstance(other, FactorEmbedding) and self._columns == other._columns):
            return super().counterparts(other)
        cosines = np.abs(self._unit_loadings().T @ other._unit_loadings())
        matches = np.zeros_like(cosines)
        matches[linear_sum_assignment(cosines, maximize=True)] = 1
        return {view: matches * has for view, has in other.has_components().items()}

    @property
    def _columns(self) -> list[tuple[str, int]]:
        return [(view, len(loadings)) for view, loadings in self.loadings.items()]

    def _unit_loadings(self) -> Array:
        """The columns' correlations (all views' columns, factors), each factor's at unit length."""
        assert self.structure
        stacked = np.nan_to_num(np.vstack([self.structure[view][view] for view in self.maps]))
        return stacked * reciprocal(np.linalg.norm(stacked, axis=0))

    def factor_table(self, corpus: Corpus) -> Table:
        """Return the table of each row's id and factors, which `mvdist factors` writes."""
        if not self.n_components:
            raise InputError("the model has no factors, so there are none to write")
        reader, names = self.reader(corpus), [f"factor_{at}" for at in range(self.n_components)]
        of_block = partial(rows_by_id, reader.factors, names)
        return Table(corpus, reader.columns.views, of_block, "scores", "Scoring")

    def filled_table(self, corpus: Corpus, view: str) -> Table:
        """Return the table of each row's id and filled `view`, which `mvdist impute` writes."""
        if view not in self.maps:
            raise InputError(f"--target must name one of the views {listing(self.maps)}")
        reader, names = self.reader(corpus), table_names(view, self.views[view])
        of_block = partial(rows_by_id, partial(reader.filled, view), names)
        return Table(corpus, reader.columns.views, of_block, "predictions", "Filling")

    def flipped(self, signs: Array) -> Self:
        posteriors = {view: found.times(np.diag(signs)) for view, found in self.posteriors.items()}
        return replace(
            super().flipped(signs),
            maps=factor_maps(self.centring, posteriors),
            loadings={view: found.mean for view, found in posteriors.items()},
        )

    def reader(self, corpus: Corpus) -> "FactorReader":
        """Return what estimates factors and cells in this corpus's blocks."""
        if not corpus.views.keys() & self.maps.keys():
            raise InputError(f"this needs one or more of the views {listing(self.maps)}")
        if self.confounds and self.confounds not in corpus.views:
            raise InputError(
                f"the model removes confounds, so it needs the view {self.confounds!r} too"
            )
        unchanged = {
            view: Rescale(np.zeros(spec.width), np.ones(spec.width))
            for view, spec in self.views.items()
        }
        columns = Scorer.matching(unchanged, self.views, corpus)
        columns = replace(columns, preprocessing=self.preprocessing_for(corpus))
        return FactorReader(columns, self.centring, self.posteriors)


def factor_maps(centring: Centring, posteriors: Mapping[str, Loadings]) -> dict[str, Chain]:
    """Return each view's map from its rows, less the confounds' part, to its scores."""
    return {
        view: Chain((FactorScores.of(centring.regressions[view].means, loadings),))
        for view, loadings in posteriors.items()
    }


@dataclass(frozen=True)
class FactorReader:
    """Estimates a row's factors, and its missing cells, from every cell that it has.

    `columns` gives the blocks' columns as the model saw them: preprocessed, and in its order.
    """

    columns: Scorer
    centring: Centring
    posteriors: Mapping[str, Loadings]

    def factors(self, block: Block) -> Array:
        """Return E[z] (rows, factors), with NaN for a row without a view or the confounds."""
        factors = []
        for rows in self._slices(block):
            is_known = np.any([self.centring.present(view, rows) for view in self._given], axis=0)
            factors.append(np.where(is_known[:, None], self._factors(rows), np.nan))
        return np.concatenate(factors)

    def filled(self, view: str, block: Block) -> Array:
        """Return a view's rows (rows, columns), with the expected value in each cell they lack."""
        filled = []
        for rows in self._slices(block):
            cells = self._factors(rows) @ self.posteriors[view].mean.T
            cells += self.centring.expected(view, rows)
            if view in rows.values:
                np.copyto(cells, rows.values[view], where=~np.isnan(rows.values[view]))
            filled.append(cells)
        return np.concatenate(filled)

    @property
    def _given(self) -> list[str]:
        return [view for view in self.posteriors if view in self.columns.maps]

    def _slices(self, block: Block) -> Iterator[Block]:
        n_factors = next(iter(self.posteriors.values())).mean.shape[1]
        return map(self.columns.scored, self.centring.slices(block, n_factors))

    def _factors(self, rows: Block) -> Array:
        views = [
            Cells.of(self.centring.centred(view, rows), self.centring.present(view, rows))
            for view in self._given
        ]
        return RowFactors.of([self.posteriors[view] for view in self._given], views).mean
