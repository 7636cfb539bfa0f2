"""Check kernel CCA's parameters, and choose its route."""

from dataclasses import dataclass, replace
from typing import Any

from mvdist.data.similarities import similarity_views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting import kernel_metric
from mvdist.fitting.fold_moments import (
    has_room_for_folds,
    require_room,
)
from mvdist.fitting.kernel_maps import (
    KernelRequest,
    kernel_requests,
    stays_sparse,
)
from mvdist.fitting.kernel_subspaces import require_room_for_subspaces
from mvdist.fitting.objective import Objective
from mvdist.fitting.shared_columns import can_share
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.parameters import number, one_of, per_view, true_or_false
from mvdist.selection.tuning import RidgeRequest


@dataclass(frozen=True)
class KernelSettings:
    """The checked parameters of kernel CCA.

    Attributes
    ----------
    objective : what to solve, with the route that was given or that suits the landmarks
    kernels : what the user asked of each view's kernel
    kmeans : whether the landmarks are k-means centres
    partial_rows : whether to learn also from rows that lack a view
    learn_metric : whether the user allows a learned metric
    """

    objective: Objective
    kernels: dict[str, KernelRequest]
    kmeans: bool
    partial_rows: bool
    learn_metric: bool = False

    @property
    def depends_on_pairing(self) -> bool:
        """Whether anything about the kernels is chosen by how the views go together."""
        return any(kernel.is_open or kernel.scale == "shared" for kernel in self.kernels.values())


def kernel_settings(
    passes: PassRunner,
    *,
    n_components: Any,
    shrinkage: Any = "auto",
    landmarks: Any = "uniform",
    partial_rows: bool = False,
    learn_metric: Any = True,
    route: Any = "auto",
    random_state: Any = 0,
    **kernel_parameters: Any,
) -> KernelSettings:
    """Check the parameters of `KernelCCA`. Those of the kernel go to `kernel_requests`."""
    kmeans = one_of("uniform", "kmeans")("landmarks", landmarks) == "kmeans"
    if kmeans and any(map(stays_sparse, passes.views.values())):
        raise InputError("k-means centres of wide sparse rows are dense; use landmarks='uniform'")
    # An unshrunk kernel is rich enough to give a correlation of 1 on any data.
    share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, passes.views, share)
    requests = {view: RidgeRequest(False, shrinkages[view], smooth=True) for view in shrinkages}
    objective = Objective.checked(requests, sum_of_covariances, n_components, random_state)
    kernels = kernel_requests(passes.views, **kernel_parameters)
    if kmeans and similarity_views(passes.views):
        raise InputError("a precomputed kernel has no k-means centres; use landmarks='uniform'")
    if any(request.is_open for request in kernels.values()):
        objective = replace(objective, validate=True)
    widths = [min(request.n_landmarks, passes.n_rows) for request in kernels.values()]
    objective = replace(objective, route=_route(route, passes, sum(widths), partial_rows))
    if objective.route == "subspace":
        require_room_for_subspaces(widths, objective.n_components)
    else:
        require_room(sum(widths), passes.n_rows, objective.validate)
    learn_metric = true_or_false("learn_metric", learn_metric)
    return KernelSettings(objective, kernels, kmeans, partial_rows, learn_metric)


def _route(given: Any, passes: PassRunner, width: int, partial_rows: bool) -> str:
    """Return the route that was given, or else subspaces where the covariances are too large."""
    asked = one_of("auto", "covariance", "subspace")("route", given)
    obstacles = {
        "retraining, which reads only new rows": passes.grows,
        "rows that lack a view": partial_rows,
        "a precomputed kernel, which may be indefinite": similarity_views(passes.views),
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if asked == "subspace" and obstacle:
        raise InputError(f"route='subspace' is not for {obstacle}; use route='covariance'")
    return asked or ("covariance" if obstacle or has_room_for_folds(width) else "subspace")


def tries_metric(passes: PassRunner, settings: KernelSettings) -> bool:
    """Whether to learn a metric: for many complete rows, under RBF kernels that are left open."""
    requests = settings.kernels.values()
    return (
        settings.learn_metric
        and not settings.partial_rows
        and passes.n_rows >= kernel_metric.FEWEST_ROWS
        and all(r.kernel.name == "rbf" and r.scale is None and r.finds_gamma for r in requests)
        and can_share(passes.views.values(), settings.kernels)
    )
