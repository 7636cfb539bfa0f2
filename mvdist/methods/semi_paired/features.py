"""The features that are fitted: a view's columns, kernel values, or coordinates in a row span."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mvdist.arrays import Array
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import Pass, SummarySource
from mvdist.features.maps import Chain, FeatureMap
from mvdist.features.nystroem import Nystroem
from mvdist.features.preprocessing import Preprocessing
from mvdist.fitting.kernel_maps import KernelBuilder
from mvdist.fitting.wide.columns import Columns
from mvdist.fitting.wide.row_spans import RowsInSpans, RowSpan
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.confounds import KeepingConfounds, with_confounds_appended
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.settings import SemiPairedSettings
from mvdist.selection.tuning import RidgeRequest

# Standardising columns whose deviations are this alike would change next to nothing.
_ALIKE = 1.5


class WideView(NamedTuple):
    """The span that a view is fitted in, and its columns' deviations and scale."""

    span: RowSpan
    deviations: Array
    scale: Scale


@dataclass(frozen=True)
class Features:
    """One way to turn the views into features.

    Attributes
    ----------
    passes : reads the views, each of which ends in `n_confounds` columns of confounds
    requests : for each view, what is fixed of the scale and shrinkage of its features
    kernels : each view's map of its residual columns, or empty for a linear model
    wide : the views that `passes` gives as coordinates
    """

    passes: PassRunner
    n_confounds: int
    samples: Samples
    requests: Mapping[str, RidgeRequest]
    kernels: Mapping[str, Nystroem] = field(default_factory=dict)
    wide: Mapping[str, WideView] = field(default_factory=dict)

    def maps(self) -> dict[str, FeatureMap]:
        """Return the map from each view's rows to its kernel values and confounds, if any."""
        if not self.n_confounds:
            return dict(self.kernels)
        return {
            name: KeepingConfounds(Chain((self.samples.residuals(view), kernel)), self.n_confounds)
            for view, (name, kernel) in enumerate(self.kernels.items())
        }


def feature_options(
    passes: PassRunner, settings: SemiPairedSettings, blanks: tuple[Any, ...] | None = None
) -> list[Features]:
    """Return the one or two sets of features to choose from. `blanks` is passed to `Samples`.

    Kernel values and coordinates depend on the columns' scale. Where that is open, one set has
    standardised columns and the other has not.
    """

    def columns_of(runner: PassRunner) -> Features:
        runner, count = with_confounds_appended(runner)
        return Features(runner, count, Samples(runner, count, settings, blanks), settings.requests)

    if settings.kernels:
        features = columns_of(passes)
        scales: dict[str, tuple[Scale, ...]] = {
            view: (True, False) if request.scale is None else (request.scale,)
            for view, request in settings.requests.items()
        }
        return [_with_kernels(features, settings, option) for option in _first_and_last(scales)]
    if not (wide_views := settings.wide_views(passes)):
        return [columns_of(passes)]

    columns = Columns.of(passes, fewest_views=1)
    rows = RowsInSpans(columns, wide_views, settings.seed, settings.validate)
    scales = {v: scale_options(settings.requests[v], columns.deviations[v]) for v in wide_views}
    # A wide view is scaled before it is narrowed, and not again.
    requests = {**settings.requests}
    requests |= {view: replace(requests[view], scale=False) for view in wide_views}
    options = []
    for option in _first_and_last(scales):
        block, spans = rows.narrowed(option)
        wide = {
            view: WideView(span, columns.deviations[view], option[view])
            for view, span in spans.items()
        }
        options.append(replace(columns_of(_in_memory(passes, block)), requests=requests, wide=wide))
    return options


def scale_options(request: RidgeRequest, deviations: Array) -> tuple[Scale, ...]:
    """Return the scales to try for a view whose columns have these deviations."""
    if request.scale is not None:
        # Even without shrinkage it matters, as it decides who is a neighbour.
        return (request.scale,)
    alike = deviations.max() < _ALIKE * deviations[deviations > 0].min()
    return (True,) if alike and request.scales == (True, "view") else request.scales


def _first_and_last(scales: Mapping[str, tuple[Scale, ...]]) -> list[dict[str, Scale]]:
    first, last = ({view: options[end] for view, options in scales.items()} for end in (0, -1))
    return [first] if first == last else [first, last]


def _with_kernels(
    features: Features, settings: SemiPairedSettings, scales: Mapping[str, Scale]
) -> Features:
    samples, kernels = features.samples, {}
    for view, (name, request) in enumerate(settings.kernels.items()):
        rows = samples.without_confounds(view)(samples.values(view))
        kernels[name] = KernelBuilder(request, rows, scales[name] is True).build().nystroem()
    requests = {view: replace(features.requests[view], scale=scales[view]) for view in scales}
    return replace(features, requests=requests, kernels=kernels)


def _in_memory(passes: PassRunner, block: Block) -> PassRunner:
    """Return a runner that summarises this block in place of the corpus."""
    views = {view: ViewSpec(block.values[view].shape[1], "float64") for view in passes.all_views}
    source = _OneBlock(passes.corpus, block)
    in_memory = replace(passes, source=source, take_notes=None, preprocessing=Preprocessing())
    return in_memory.changed(lambda rows: rows, views)


class _OneBlock(SummarySource):
    def __init__(self, corpus: Corpus, block: Block) -> None:
        super().__init__(corpus)
        self._block = block

    def summarise(self, wanted: Pass) -> Any:
        return wanted.reduction.summarise(self._block)
