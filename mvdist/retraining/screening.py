"""The first gate: the current model scores each new segment before anything learns from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import add
from typing import Any

from mvdist.corpus.block import Block
from mvdist.corpus.manifest import Segment
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.verdicts import Verdicts
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import Reduction, summarising
from mvdist.errors import InputError
from mvdist.retraining.faults import FEWEST_ROWS, Profile
from mvdist.retraining.measures import Measured, Measuring, values_of
from mvdist.retraining.published import Current
from mvdist.retraining.segments import Segments
from mvdist.retraining.summaries import Entry
from mvdist.retraining.survey import Survey
from mvdist.storage.location import Location


def screen(
    corpus: StoredCorpus, registry: Location, current: Current | None, survey: Survey
) -> tuple[StoredCorpus, list[str]]:
    """Record a verdict on each new segment. Returns the corpus without those held, and notes."""
    verdicts, notes = Verdicts.read(corpus.root), []
    judged = verdicts.passed | verdicts.held
    new = [segment for segment in corpus.manifest.segments if segment.name not in judged]
    if current is None:
        # If another job watches this corpus, its model is the one to judge them.
        _pass(verdicts, [] if verdicts.in_use else new, "there was no model yet")
    elif new:
        fitted_to = _fitted_by_hand_to(corpus, current)
        _pass(verdicts, [own for own in new if own.name in fitted_to], "the model was fitted to it")
        new = [own for own in new if own.name not in fitted_to]
        profile = current.profile or _profile_now(corpus, registry, current, survey)
        if profile:
            _judge(Segments(corpus, registry), new, profile, current, survey)
        elif new:
            _pass(verdicts, new, "too few rows were held out to judge it")
            notes.append(
                f"New segments were not checked: that takes {FEWEST_ROWS} held-out rows with every "
                "view among the earlier ones."
            )
    held = Verdicts.read(corpus.root).held
    return corpus.only([own for own in corpus.manifest.segments if own.name not in held]), notes


def _pass(verdicts: Verdicts, segments: Sequence[Segment], reason: str) -> None:
    for segment in segments:
        verdicts.record(segment.name, "passed", reason)


def _fitted_by_hand_to(corpus: StoredCorpus, current: Current) -> set[str]:
    origin = current.model.provenance_["corpus"]
    if "holdout" not in current.version.record and origin and origin["path"] == corpus.path:
        with suppress(InputError):
            return open_corpus(corpus.root.url, origin["version"]).manifest.segment_names
    return set()


def _profile_now(
    corpus: StoredCorpus, registry: Location, current: Current, survey: Survey
) -> Profile | None:
    """For a version that has none, such as one that was published by hand."""
    passed = Verdicts.read(corpus.root).passed
    sound = corpus.only([own for own in corpus.manifest.segments if own.name in passed])
    if not sound.n_rows:
        return None
    surveyed, _ = Segments(sound, registry).summary(survey, "Finding held-out rows")
    return Profile.of(current.scorer, surveyed.held_out.rows)


def _judge(
    source: Segments, new: Sequence[Segment], profile: Profile, current: Current, survey: Survey
) -> None:
    if not new:
        return
    # The survey shares this pass, so that the fit's is the only other one over new rows.
    both = _Both(survey, Measuring(profile.yardstick, current.scorer))
    pieces, views = [source.piece(segment) for segment in new], list(source.corpus.views)
    with summarising([own.rows for own in pieces], views, both, "Checking new segments") as plan:
        merge, nodes = opaque(both.merge), []
        for piece in pieces:
            entry = opaque(source.cache.entry(piece, views, survey))
            nodes.append(
                task(_set_aside, entry, merged(plan.tasks(piece.rows), merge), name="store")
            )
        results = plan.compute(merged(nodes, opaque(add)))
    verdicts, number = Verdicts.read(source.corpus.root), current.version.number
    for segment, measured in zip(new, results, strict=True):
        if faults := profile.faults(values_of(measured)):
            verdicts.record(segment.name, "held", f"by version {number}, {'; '.join(faults)}")
        else:
            verdicts.record(segment.name, "passed", f"checked by version {number}")


def _set_aside(entry: Entry, both: tuple[Any, Measured]) -> list[Measured]:
    entry.offer(both[0])
    return [both[1]]


@dataclass(frozen=True)
class _Both:
    first: Reduction[Any]
    second: Reduction[Any]

    @property
    def summary_bytes(self) -> int:
        return self.first.summary_bytes + self.second.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return max(self.first.scratch_bytes, self.second.scratch_bytes)

    def summarise(self, block: Block) -> tuple[Any, Any]:
        return self.first.summarise(block), self.second.summarise(block)

    def merge(self, first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
        return self.first.merge(first[0], second[0]), self.second.merge(first[1], second[1])
