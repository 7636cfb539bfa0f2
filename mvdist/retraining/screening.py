"""The first gate: the current model scores each new segment before anything learns from it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import add
from typing import Any

from mvdist.corpus.manifest import Segment
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.verdicts import Verdicts, batch_name
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import summarising
from mvdist.errors import InputError, listing
from mvdist.ingestion.held import n_withheld, without_held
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
    unjudged = [
        segment
        for segment in without_held(corpus, verdicts).manifest.segments
        if not verdicts.has_passed(segment)
    ]
    # A model has learnt the faults of the rows that it was fitted to.
    fitted_to = _fitted_to(corpus, current) if current and unjudged else set()
    new = [
        segment
        for segment in unjudged
        if current and not {segment.name, *verdicts.names_of(batch_name(segment))} & fitted_to
    ]
    trusted = {batch_name(segment) for segment in unjudged if segment not in new}
    if not verdicts.in_use:
        for name in trusted:
            verdicts.record(name, "passed", "the first model of this corpus was fitted to it")
    elif trusted and not current:
        notes.append(f"With no model yet, this job could not check {_named(trusted)}.")
    if current and new:
        earlier = corpus.only(
            [
                own
                for own in corpus.manifest.segments
                if batch_name(own) in verdicts.passed | trusted
            ]
        )
        unchecked = [own.name for own in new]
        if profile := current.profile or _profile_now(earlier, registry, current, survey):
            unchecked = _judge(Segments(corpus, registry), new, profile, current, survey)
    if unchecked:
        notes.append(
            f"New segments were not checked: for {_named(unchecked)}, the model has no component "
            "or too few held-out rows with the same views."
        )
    verdicts = Verdicts.read(corpus.root)
    sound = without_held(corpus, verdicts)
    withheld = n_withheld(corpus, verdicts, _MOST_WITHHELD * sound.n_rows)
    return Screened(sound, unchecked, withheld, notes)


def _named(segments: Iterable[str]) -> str:
    return listing(sorted(name[:8] for name in segments))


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
    findings: dict[str, list[tuple[list[str], bool]]] = {}
    for segment, measured in zip(new, results, strict=True):
        findings.setdefault(batch_name(segment), []).append(profile.judge(measured))
    unchecked = []
    for batch, of_segments in findings.items():
        if faults := [fault for found, _ in of_segments for fault in found]:
            verdicts.record(batch, "held", f"by version {number}, {'; '.join(faults)}")
        elif all(covered for _, covered in of_segments):
            verdicts.record(batch, "passed", f"checked by version {number}")
        else:
            unchecked.append(batch)
    return unchecked


def _set_aside(entry: Entry, both: dict[str, Any]) -> list[Any]:
    entry.offer(both["survey"])
    return [both["measures"]]
