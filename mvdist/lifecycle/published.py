"""What a run takes from a version in the registry, and leaves beside the next one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mvdist.data.base import Corpus, ViewSpec
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing
from mvdist.lifecycle.class_faults import ClassProfile
from mvdist.lifecycle.faults import Profile
from mvdist.lifecycle.holdout import TrainingRows
from mvdist.lifecycle.judges import ClassJudge, SpaceJudge, judge_of
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.saved_models import load_model
from mvdist.lifecycle.side_files import SideFiles
from mvdist.model.classifier import Classifier
from mvdist.reductions.classes import ClassCounts
from mvdist.storage.documents import plain


@dataclass(frozen=True)
class Current:
    version: Version
    model: Any
    judge: SpaceJudge | ClassJudge
    profile: Profile | ClassProfile | None

    @classmethod
    def of(cls, files: SideFiles, corpus: Corpus, estimator: Any) -> "Current | None":
        registry = files.registry
        if not registry.current:
            return None
        version = registry.version()
        model = load_model(registry.root.url, version.number)
        if differing := [
            view
            for view, spec in model.views_.items()
            if view not in corpus.views or corpus.views[view].column_names != spec.column_names
        ]:
            raise InputError(
                f"the current model in {registry.root} was fitted to other columns in view "
                f"{listing(differing)} than this corpus has; give the job a registry of its own"
            )
        if isinstance(model, Classifier) != isinstance(estimator, Classifier):
            raise InputError(
                f"the current model in {registry.root} is a {type(model).__name__}, which cannot "
                f"be compared with a {type(estimator).__name__}; give the job a registry of its own"
            )
        return cls(version, model, judge_of(model, corpus), files.profile())


def is_same_job(registry: Registry, version: Version, estimator: Any, rows: TrainingRows) -> bool:
    """Return whether a version has this method, parameters, held-out share, columns and classes."""
    model = load_model(registry.root.url, version.number)
    then, now = (
        (type(method), plain(method.get_params(deep=False)), share, _columns(views))
        for method, share, views in (
            (model, version.record["holdout"], model.views_),
            (estimator, rows.holdout.share, rows.views),
        )
    )
    judge = judge_of(model, rows) if then == now else None
    if not isinstance(judge, ClassJudge):
        return then == now
    views, decider = list(rows.views), judge.agreeing.decider
    counts = reduce(rows, views, ClassCounts(views), "Counting classes") if rows.has_labels else {}
    # A classifier learns from the views that show two classes or more.
    used = {v for at, v in enumerate(views) if sum(row[at] > 0 for row in counts.values()) > 1}
    return (set(counts), used) == (set(decider.classes), set(decider.views))


def _columns(views: Mapping[str, ViewSpec]) -> dict[str, tuple[str, ...]]:
    return {view: spec.column_names for view, spec in views.items()}
