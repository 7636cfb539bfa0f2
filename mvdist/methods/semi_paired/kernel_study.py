"""A study of Nyström features, whose landmarks come from all the rows of each view."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from mvdist.data.base import Corpus
from mvdist.features.landmarks import uniform_landmarks
from mvdist.features.nystroem import Nystroem, input_scaling
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.methods.semi_paired.contest import NONE, Contest
from mvdist.methods.semi_paired.plan import Plan
from mvdist.methods.semi_paired.recipes import Scales, Terms
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.study import Study
from mvdist.selection.search import best

_DISTANCE_ROWS = 500


def kernel_study(corpus: Corpus, plan: Plan, kernels: Mapping[str, KernelRequest]) -> Study:
    """Each scale has its own features and pass, so plain pairs settle it before any graph."""
    samples = Samples(corpus, plan, len(kernels) * max(own.n_landmarks for own in kernels.values()))

    def study(scales: Scales) -> Study:
        requests = [
            replace(own, scale=scale) for own, scale in zip(plan.requests, scales, strict=True)
        ]
        maps = {
            name: _nystroem(samples, view, scales[view] is True, request)
            for view, (name, request) in enumerate(kernels.items())
        }
        return Study(corpus, replace(plan, requests=requests), samples, maps)

    options = dict.fromkeys(
        tuple(auto if own.scale is None else own.scale for own in plan.requests)
        for auto in (True, False)
    )
    studies = list(map(study, options))
    return best(studies, _plain_correlation) if len(studies) > 1 else studies[0]


def _nystroem(samples: Samples, view: int, standardise: bool, request: KernelRequest) -> Nystroem:
    values = samples.values(view)
    scaling = input_scaling(values, standardise, request.kernel.name)
    rows = scaling(values)
    natural = request.kernel.natural_gamma(uniform_landmarks(rows, _DISTANCE_ROWS))
    kernel = replace(request.kernel, gamma=request.gamma or natural)
    return Nystroem.fit(scaling, kernel, uniform_landmarks(rows, request.n_landmarks))


def _plain_correlation(study: Study) -> float:
    contest = Contest(study)
    score = partial(contest.correlation, hidden=NONE)
    return score(contest.tuned(Terms("KernelCCA"), score))
