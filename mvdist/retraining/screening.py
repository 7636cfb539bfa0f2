"""The first gate: the current model scores each new segment before anything learns from it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import add
from typing import Any

from mvdist.corpus.manifest import Segment
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.verdicts import Verdicts
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import summarising
from mvdist.errors import InputError, listing
from mvdist.ingestion.held import n_superseded
from mvdist.reductions.combined import Together
from mvdist.retraining.published import Current
from mvdist.retraining.segments import Segments
from mvdist.retraining.summaries import Entry
from mvdist.retraining.survey import Survey
from mvdist.storage.location import Location

# As a share of the rows that are left. The comparison cannot see the loss: it lacks them too.
_MOST_WITHHELD = 0.05


@dataclass(frozen=True)
class Screened:
    """`sound` is the corpus without its held segments. `unchecked` names new ones that the current
    model could not judge in full. `n_withheld` counts the earlier rows that held batches changed,
    and so took out of training, if they are too many to do without."""

    sound: StoredCorpus
    unchecked: list[str]
    n_withheld: int
    notes: list[str]


def screen(
    corpus: StoredCorpus, registry: Location, current: Current | None, survey: Survey
) -> Screened:
    """Record a verdict on each new segment that the current model can judge.

    The others get none, because a verdict binds every job that shares the corpus.
    """
    verdicts, unchecked, notes = Verdicts.read(corpus.root), [], []
    judged = verdicts.passed | verdicts.held
    unjudged = [own for own in corpus.manifest.segments if own.name not in judged]
    # A model has learnt the faults of the rows that it was fitted to.
    fitted_to = _fitted_to(corpus, current) if current and unjudged else set()
    new = [own for own in unjudged if current and not verdicts.names_of(own.name) & fitted_to]
    trusted = {own.name for own in unjudged if own not in new}
    if not verdicts.in_use:
        for name in trusted:
            verdicts.record(name, "passed", "the first model of this corpus was fitted to it")
    elif trusted and not current:
        notes.append(f"With no model yet, this job could not check {_named(trusted)}.")
    if current and new:
        earlier = corpus.only(
            [own for own in corpus.manifest.segments if own.name in verdicts.passed | trusted]
        )
        unchecked = [own.name for own in new]
        if profile := current.profile or _profile_now(earlier, registry, current, survey):
            unchecked = _judge(Segments(corpus, registry), new, profile, current, survey)
    if unchecked:
        notes.append(
            f"New segments were not checked: for {_named(unchecked)}, the model has no component "
            "or too few held-out rows with the same views."
        )
    held = Verdicts.read(corpus.root).held
    sound = corpus.only([own for own in corpus.manifest.segments if own.name not in held])
    return Screened(sound, unchecked, _n_withheld(corpus, held, sound.n_rows), notes)


def _named(segments: Iterable[str]) -> str:
    return listing(sorted(name[:8] for name in segments))


def _n_withheld(corpus: StoredCorpus, held: frozenset[str], n_sound: int) -> int:
    segments = [own for own in corpus.manifest.segments if own.name in held and own.supersedes]
    # The exact count reads every id, so the segments' sizes are tried first.
    if sum(own.n_live for own in segments) <= _MOST_WITHHELD * n_sound:
        return 0
    count = sum(n_superseded(corpus, own) for own in segments)
    return count if count > _MOST_WITHHELD * n_sound else 0


def _fitted_to(corpus: StoredCorpus, current: Current) -> set[str]:
    if "segments" in current.version.record:
        return set(current.version.record["segments"])
    origin = current.model.provenance_["corpus"]
    if origin and origin["path"] == corpus.path:
        with suppress(InputError):
            return open_corpus(corpus.root.url, origin["version"]).manifest.segment_names
    return set()


def _profile_now(
    earlier: StoredCorpus, registry: Location, current: Current, survey: Survey
) -> Any:
    """For a version that has none, such as one that was published by hand."""
    if not earlier.n_rows:
        return None
    surveyed, _ = Segments(earlier, registry).summary(survey, "Finding held-out rows")
    return current.judge.profile(surveyed.held_out.rows)


def _judge(
    source: Segments, new: Sequence[Segment], profile: Any, current: Current, survey: Survey
) -> list[str]:
    """Returns the names of the segments that are left without a verdict."""
    # The survey shares this pass, so that the fit's is the only other one over new rows.
    both = Together({"survey": survey, "measures": current.judge.measuring(profile)})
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
    unchecked = []
    for segment, (faults, covered) in zip(new, map(profile.judge, results), strict=True):
        if faults:
            verdicts.record(segment.name, "held", f"by version {number}, {'; '.join(faults)}")
        elif covered:
            verdicts.record(segment.name, "passed", f"checked by version {number}")
        else:
            unchecked.append(segment.name)
    return unchecked


def _set_aside(entry: Entry, both: dict[str, Any]) -> list[Any]:
    entry.offer(both["survey"])
    return [both["measures"]]
