"""Tensor canonical correlation analysis, of many views or of stacks of matrices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ImageSpec
from mvdist.data.inputs import Views
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.features.maps import Projection
from mvdist.fitting.correlation import report_components
from mvdist.fitting.degeneracy import refuse_constant_views, refuse_forced_correlations
from mvdist.fitting.objective import linear_requests
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.scaling import Scale
from mvdist.methods.tensor.alternation import Problem, alternate, solve_in_memory
from mvdist.methods.tensor.embedding import (
    TensorEmbedding,
    joint_correlations,
    joint_moments,
    measured_embedding,
    with_conventional_signs,
)
from mvdist.methods.tensor.higher_order import HigherOrder
from mvdist.methods.tensor.mode_wise import ModeWise
from mvdist.methods.tensor.shrinkage import choose_settings
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.parameters import PerView, positive_integer, seed_of, stopping_rule
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.reductions.combined import After, Together
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.samples import RowSample
from mvdist.reductions.training_notes import sample_size
from mvdist.selection.tuning import RidgeRequest

# A component whose objective is this small beside the first's is rounding.
_NEGLIGIBLE = 1e-9
_LEAVE_AUTO = "leave shrinkage at 'auto'"


class _StackRequest(RidgeRequest):
    """A stack's request, whose scale "auto" is "view": one factor for all of its cells.

    Standardising the cells would change which weights have the form ab', even without shrinkage.
    """

    @property
    def scales(self) -> tuple[Scale, ...]:
        return ("view" if self.scale is None else self.scale,)


class _Settings(NamedTuple):
    form: type[Problem]
    requests: list[RidgeRequest]
    n_components: int
    tolerance: float
    max_iter: int
    seed: int


class TensorCCA(SharedSpace):
    """The correlation of all views at once, or of two stacks of matrices axis by axis.

    For tables it follows Luo et al. (2015), and maximises the mean product of all the views'
    scores, subject to w'((1 - c) S + c I) w = 1 in each view. That finds a link which no two views
    show alone. The cross-moment tensor is never formed. Unlike the paper's, a view's components
    are orthogonal under that constraint, as in CCA, so two views give `RidgeCCA`. Normal data has
    no third moments: use `GCCA` there.

    For two stacks (rows, height, width) it follows Kim, Wong and Cipolla (2007), and maximises the
    correlation of a'Xb with c'Ye, with height + width weights for each matrix. Each later score is
    the residual of such a form on the earlier scores.

    Both forms are solved on a sample of up to 5,000 rows, which takes two passes in all. If there
    are more rows, sweeps over all of them follow, with a pass for each view or axis.

    Parameters
    ----------
    n_components : int
        How many components to keep, at most the smallest rank.
    shrinkage : float or "auto", for all views or for each
        c, from 0 to 1. "auto" is chosen on held-out rows of the sample.
    scale : bool, "view" or "auto", for all views or for each
        Before shrinkage, True standardises the columns, False leaves them, and "view" divides them
        all by their median deviation. "auto" is chosen on held-out rows, and is "view" for a stack.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first. See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view to regress out of the others. New rows then need it too.
    tol : float
        Stop when a sweep changes no objective by more than this share of the largest.
    max_iter : int
        The most sweeps on the sample, and again on all rows.
    random_state : int
        Seeds the sample and its folds.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its centred rows. A matrix's cells come row by row.
    objective_ : array (components,)
        The sum of the scores' products, over the number of rows less one.
    correlations_ : array (components,)
        With three or more views these are joint: the correlation between a pair's product of
        scores and the other views' product, averaged over the pairs. So are `held_out_`,
        `pair_correlations_`, `score`, and the figures of tests and reports.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank or number of cells that vary.
    n_iter_ : int
        How many sweeps were made over all rows.

    Notes
    -----
    Both forms are mvdist's own reading of the papers. They were not checked against the texts, so
    results can differ from the authors'.

    Examples
    --------
    >>> x, y, z = np.random.default_rng(0).choice([-1, 1], size=(3, 300, 4))
    >>> z[:, 2] = x[:, 0] * y[:, 1]
    >>> model = TensorCCA(1).fit([x, y, z])
    >>> [int(abs(weights).argmax()) for weights in model.weights_.values()]
    [0, 1, 2]
    """

    tags = Tags(confounds="rows", column_moments=True, stacks=True)
    fitted_type = TensorEmbedding

    def __init__(
        self,
        n_components: int = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
        tol: float = 1e-6,
        max_iter: int = 500,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def correlations(self, views: Views) -> Array:
        """Correlate the views' scores on these rows, jointly if the model has three or more views.

        Parameters
        ----------
        views : Corpus, list or dict
            All the fitted views, with the confounds if the model has them. Rows that lack one are
            left out, with a warning.

        Returns
        -------
        array (components,)
            As in `correlations_`.
        """
        if not self.fitted_.is_joint:
            return super().correlations(views)
        corpus = self._new_corpus(views)
        scorer = self.fitted_.scorer(corpus)
        if absent := [view for view in self.maps_ if view not in scorer.maps]:
            raise InputError(f"a joint correlation needs every view, but lacks {listing(absent)}")
        plain = After(JointMoments(dict.fromkeys(self.maps_, self.n_components_)), scorer.scored)
        moments = reduce(corpus, scorer.views, plain, "Means")
        report_complete_rows(moments.n_rows, corpus)
        means = dict(zip(self.maps_, np.split(moments.mean, len(self.maps_)), strict=True))
        by_pair = reduce(corpus, scorer.views, joint_moments(means, scorer.scored), "Scoring")
        return joint_correlations(by_pair).mean(axis=0)

    def _settings(self, passes: PassRunner) -> _Settings:
        stacks = [view for view, spec in passes.views.items() if isinstance(spec, ImageSpec)]
        if stacks and len(passes.views) > 2:
            raise InputError(
                f"stacks of matrices, as in {listing(stacks)}, are correlated two at a time; for "
                "more views, make each cell a column with .reshape(len(stack), -1)"
            )
        requests = linear_requests(passes.views, self.shrinkage, self.scale)
        for view in stacks:
            requests[view] = _StackRequest(requests[view].scale, requests[view].shrinkage)
        return _Settings(
            ModeWise if stacks else HigherOrder,
            list(requests.values()),
            positive_integer("n_components", self.n_components),
            *stopping_rule(self),
            seed_of(self.random_state),
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> TensorEmbedding:
        form, requests, count, tolerance, max_iter, seed = settings
        passes, views, of_columns = passes.uncached(), passes.views, form.moments(passes.widths)
        require_local_memory(12 * of_columns.summary_bytes)
        size, row_bytes = sample_size(views)
        sampler = RowSample(passes.widths, size, seed, row_bytes)
        found = passes.run(Together({"moments": of_columns, "sample": sampler}), "Covariances")
        moments, sample = found["moments"], found["sample"].rows
        report_complete_rows(moments.n_rows, passes)
        refuse_constant_views(views, map(moments.deviations, range(len(views))))

        chosen = choose_settings(form, views, requests, sample, count, seed)
        problem = form.of(views, moments, chosen)
        step_ranks = zip(problem.step_ranks.items(), chosen, strict=True)
        unshrunk = {view: rank for (view, rank), setting in step_ranks if not setting.shrinkage}
        refuse_forced_correlations(unshrunk, moments.n_rows, rows="rows", remedy=_LEAVE_AUTO)
        ascent = solve_in_memory(problem, sample, count, tolerance, max_iter)
        if len(sample) < moments.n_rows:
            run = partial(passes.run, title="Sweep")
            ascent = alternate(problem, ascent.directions, run, tolerance, max_iter)
        if not ascent.converged:
            warn_unconverged("TensorCCA", max_iter)

        order = np.argsort(-ascent.objective, kind="stable")
        kept = order[ascent.objective[order] >= _NEGLIGIBLE * ascent.objective.max()]
        report_components(len(kept), count, views, list(problem.ranks.values()))
        maps = {
            view: Projection(project.mean, project.weights[:, kept])
            for view, project in problem.maps(ascent.directions).items()
        }
        maps = with_conventional_signs(maps, sample, moments.deviations(0))
        return measured_embedding(passes, maps, ascent.objective[kept]).with_details(
            shrinkage={view: each.shrinkage for view, each in zip(views, chosen, strict=True)},
            scale={view: each.scale for view, each in zip(views, chosen, strict=True)},
            ranks=problem.ranks,
            n_iter=ascent.n_sweeps,
        )
