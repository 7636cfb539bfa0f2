"""The steps from moments to the whitened views that the latent models are fitted to."""

from collections.abc import Sequence

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory
from mvdist.errors import InputError
from mvdist.fitting.degeneracy import check_perfect_correlations, refuse_constant_views
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.methods.latent.factors import Frame

# The moments, the frames, and the models and their steps.
_MATRICES = 12


def require_matrices(corpus: Corpus, extra_bytes: int = 0) -> None:
    width = sum(spec.width for spec in corpus.views.values())
    require_local_memory(_MATRICES * 8 * width**2 + extra_bytes)


def require_a_pair(model: object, corpus: Corpus) -> None:
    if len(corpus.views) != 2:
        raise InputError(
            f"{type(model).__name__} takes two views, but got {len(corpus.views)}; use "
            "ProbabilisticCCA or GCCA"
        )
    require_matrices(corpus)


def frames_of(
    corpus: Corpus, mean: Array, covariance: Covariance, factors: Sequence[float]
) -> list[Frame]:
    """Each view's frame, for its block of the covariance times its factor."""
    refuse_constant_views(corpus.views, map(covariance.deviations, range(len(factors))))
    return [
        Frame.of(mean[covariance.span(view)], covariance.block(view, view) * factor)
        for view, factor in enumerate(factors)
    ]


def whitened_pair(corpus: Corpus, mean: Array, covariance: Covariance) -> tuple[list[Frame], Array]:
    """Two views' frames and their covariance in them, with the likelihood's divisor n."""
    factor = (covariance.n_rows - 1) / covariance.n_rows
    frames = frames_of(corpus, mean, covariance, [factor] * 2)
    return frames, factor * frames[0].axes.T @ covariance.block(0, 1) @ frames[1].axes


def refuse_unbounded(corpus: Corpus, covariance: Covariance, frames: Sequence[Frame]) -> None:
    """Where too few rows force a perfect correlation, the likelihood has no maximum."""
    settings = [Setting.fixed(True, 0)] * len(frames)
    ranks = {view: frame.rank for view, frame in zip(corpus.views, frames, strict=True)}
    check_perfect_correlations(corpus, RidgeProblem(covariance), settings, ranks)
