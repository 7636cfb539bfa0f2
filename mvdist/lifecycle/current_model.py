"""A registry's current version, loaded and checked against the job that is to follow it."""

from dataclasses import dataclass
from typing import Any

from mvdist.data.base import Corpus
from mvdist.errors import InputError, listing
from mvdist.lifecycle.gate.judges import AnyProfile, Judge, judge_of
from mvdist.lifecycle.registry import Version
from mvdist.lifecycle.saved_models import load_model
from mvdist.lifecycle.side_files import SideFiles
from mvdist.model.classifier import Classifier
from mvdist.model.estimator import Estimator


@dataclass(frozen=True)
class CurrentModel:
    """The version that judges new rows, and that a candidate must be as good as.

    `profile` is None for a version that has none on file, such as one published by hand.
    """

    version: Version
    model: Estimator
    judge: Judge[Any]
    profile: AnyProfile | None

    @classmethod
    def load(cls, files: SideFiles, corpus: Corpus, estimator: Estimator) -> "CurrentModel | None":
        """Return None for an empty registry. Raise if the version belongs to another job."""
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
