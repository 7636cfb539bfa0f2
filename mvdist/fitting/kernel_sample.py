"""Kernel CCA's first pass: the rows on which it chooses its landmarks and kernels."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Codes
from mvdist.data.block import Block
from mvdist.data.similarities import rows_as_given, similarity_views
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting import kernel_metric
from mvdist.fitting.kernel_maps import (
    DISTANCE_ROWS,
    for_kernels,
    stays_sparse,
)
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK, TRIAL_ROWS
from mvdist.fitting.kernel_settings import KernelSettings, tries_metric
from mvdist.model.complete_rows import require_complete_rows
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, SampleByPresence
from mvdist.reductions.usable_rows import UsableRows

_SAMPLE_BYTES = 2**28


@storable("landmark_sample")
@dataclass(frozen=True)
class LandmarkSample(SampleByPresence):
    """`size` of the usable rows, shared equally among the combinations of views that they have."""

    usable: UsableRows
    seed: int
    purpose = Purpose.ROWS

    def classify(self, block: Block) -> tuple[Codes, float]:
        groups, cost = super().classify(replace(block, labels=None))
        return np.where(self.usable.mask(block), groups, -1), cost


def draw_sample(passes: PassRunner, settings: KernelSettings) -> Block:
    """Draw enough rows for the landmarks and the trials. Any confounds are the last view."""
    specs, kernels = passes.all_views, settings.kernels
    dense_width = sum(spec.width for spec in specs.values() if not stays_sparse(spec))
    row_bytes = passes.row_bytes + 8 * dense_width
    wanted = kernel_metric.SAMPLE_ROWS if tries_metric(passes, settings) else TRIAL_ROWS
    for_trials = int(np.clip(_SAMPLE_BYTES // row_bytes, DISTANCE_ROWS, wanted))
    most = max(request.n_landmarks for request in kernels.values())
    size = max(for_trials, most * (ROWS_PER_LANDMARK if settings.kmeans else len(kernels)))
    # A pass that depended on the number of rows could not be cached.
    size = size if passes.grows and settings.partial_rows else min(size, passes.n_rows)
    usable = UsableRows(2 if settings.partial_rows else len(kernels), passes.confounds)
    sampler = LandmarkSample(size, int(row_bytes // 8), usable, settings.objective.seed)
    require_local_memory(4 * sampler.summary_bytes)
    rows = for_kernels(passes.run(sampler, "Sampling").rows, specs)
    if not settings.partial_rows:
        require_complete_rows(len(rows), passes)
    for view in kernels:
        if rows.present[view].sum() < 2:
            raise InputError(
                f"fewer than 2 usable rows have view {view!r} and another; check that the views "
                "share their ids"
            )
    values = {view: rows.values[view] for view in passes.all_widths}
    if passes.design.short_stretches:
        # A series may have lost its trends, but a landmark is known by its given values.
        given = similarity_views(passes.corpus.views)
        values |= {view: rows_as_given(passes.corpus, view, rows.ids) for view in given}
    return replace(rows, values=values)
