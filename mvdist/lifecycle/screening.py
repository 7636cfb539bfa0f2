"""The first gate: new rows are checked before anything learns from them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce as fold
from operator import add
from typing import Any

import pandas as pd

from mvdist.data.store.gate_decisions import PASSED, QUARANTINED, GateDecisions, batch_name
from mvdist.data.store.manifest import Segment
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import summarising
from mvdist.errors import InputError, listing
from mvdist.ingestion.quarantine import (
    QuarantinedSegment,
    count_changed_in_quarantine,
    describe_quarantined,
    set_aside,
    without_quarantined,
)
from mvdist.lifecycle.published import Current
from mvdist.lifecycle.segments import Segments
from mvdist.lifecycle.summaries import Entry
from mvdist.lifecycle.survey import Survey
from mvdist.lifecycle.wild_rows import Limits, WildRows, WildRowSearch, new_limits
from mvdist.reductions.combined import Together
from mvdist.storage.location import Location

# As a share of the rows that are left. The comparison cannot see the loss: it lacks them too.
_MOST_WITHHELD = 0.05
_SHOWN_FAULTS = 3


@dataclass(frozen=True)
class Screened:
    """What the checks of one run found.

    Attributes
    ----------
    sound : the corpus without its held rows; a newer version of it, if wild rows were set aside
    held : what is held, by this run or an earlier one
    limits : those that every sound row has been checked against
    unchecked : the names of new batches that the current model could not judge in full
    n_withheld : the earlier rows that held batches changed, if they are too many to do without
    """

    sound: StoredCorpus
    held: list[QuarantinedSegment]
    limits: Limits
    unchecked: list[str]
    n_withheld: int
    notes: list[str]


@dataclass(frozen=True)
class _Examined:
    """One segment's wild rows, and the current model's measures of its other rows."""

    segment: Segment
    wild: WildRows
    measures: Any


def screen(
    corpus: StoredCorpus,
    registry: Location,
    current: Current | None,
    survey: Survey,
    limits: Limits,
) -> Screened:
    """Set wild rows aside, and record a decision on each new batch that the model can judge.

    The other batches get none, because a decision binds every job that shares the corpus.
    """
    decisions, notes = GateDecisions.read(corpus.root), []
    new, trusted = _unjudged(corpus, decisions, current)
    if not decisions.in_use:
        for name in trusted:
            decisions.record(name, PASSED, "the first model of this corpus was fitted to it")
    elif trusted and not current:
        notes.append(f"With no model yet, this job could not check {_named(trusted)}.")

    unchecked: list[str] = []
    if current and new:
        sound = without_quarantined(corpus, decisions).manifest.segments
        earlier = corpus.only([segment for segment in sound if segment not in new])
        profile = current.profile or _profile_now(Segments(earlier, registry), current, survey)
        search = WildRowSearch(limits, profile and current.judge.measuring(profile))
        examined = _examine(Segments(corpus, registry), new, survey, search)
        corpus, unchecked = _judge(corpus, examined, profile, current.version.number)
    if new or not current:
        corpus, limits = _with_first_limits(corpus, registry, survey, limits)
    if unchecked:
        notes.append(
            f"New segments were not checked: for {_named(unchecked)}, the model has no component "
            "or too few held-out rows with the same views."
        )
    decisions = GateDecisions.read(corpus.root)
    rows = without_quarantined(corpus, decisions)
    withheld = count_changed_in_quarantine(corpus, decisions, _MOST_WITHHELD * rows.n_rows)
    return Screened(
        rows, describe_quarantined(corpus, decisions), limits, unchecked, withheld, notes
    )


def _named(batches: Iterable[str]) -> str:
    return listing(sorted(name[:8] for name in batches))


def _unjudged(
    corpus: StoredCorpus, decisions: GateDecisions, current: Current | None
) -> tuple[list[Segment], set[str]]:
    """The segments for the current model to judge, and the batches that it cannot be asked about.

    A model has learnt the faults of the rows that it was fitted to.
    """
    sound = without_quarantined(corpus, decisions).manifest.segments
    unjudged = [segment for segment in sound if not decisions.has_passed(segment)]
    if not (current and unjudged):
        return [], set(map(batch_name, unjudged))
    fitted_to = _fitted_to(corpus, current)
    trusted = {
        batch_name(segment)
        for segment in unjudged
        if {segment.name, *decisions.names_of(batch_name(segment))} & fitted_to
    }
    return [segment for segment in unjudged if batch_name(segment) not in trusted], trusted


def _fitted_to(corpus: StoredCorpus, current: Current) -> set[str]:
    if "segments" in current.version.record:
        return set(current.version.record["segments"])
    origin = current.model.provenance_["corpus"]
    if origin and origin["path"] == corpus.path:
        with suppress(InputError):
            return open_corpus(corpus.root.url, origin["version"]).manifest.segment_names
    return set()


def _profile_now(earlier: Segments, current: Current, survey: Survey) -> Any:
    """For a version that has no profile, such as one that was published by hand."""
    if not earlier.corpus.n_rows:
        return None
    surveyed, _ = earlier.summary(survey, "Finding held-out rows")
    return current.judge.profile(surveyed.held_out.rows)


def _examine(
    source: Segments, segments: Sequence[Segment], survey: Survey, search: WildRowSearch
) -> list[_Examined]:
    """Read the segments once. The survey shares this pass, so the fit's is the only other one."""
    if not segments:
        return []
    both = Together({"survey": survey, "search": search})
    pieces, views = list(map(source.piece, segments)), list(source.corpus.views)
    with summarising([piece.rows for piece in pieces], views, both, "Checking new rows") as plan:
        merge, nodes = opaque(both.merge), []
        for piece in pieces:
            entry = opaque(source.cache.entry(piece, views, survey))
            summary = merged(plan.tasks(piece.rows), merge)
            nodes.append(task(_cache_survey, entry, summary, name="store"))
        results = plan.compute(merged(nodes, opaque(add)))
    return [_Examined(segment, *found) for segment, found in zip(segments, results, strict=True)]


def _cache_survey(entry: Entry, both: dict[str, Any]) -> list[Any]:
    entry.offer(both["survey"])
    return [both["search"]]


def _judge(
    corpus: StoredCorpus, examined: Sequence[_Examined], profile: Any, version: int
) -> tuple[StoredCorpus, list[str]]:
    """Return the corpus with wild rows set aside, and the batches left without a decision."""
    decisions, unchecked = GateDecisions.read(corpus.root), []
    batches: dict[str, list[_Examined]] = {}
    for one in examined:
        batches.setdefault(batch_name(one.segment), []).append(one)
    for batch, parts in batches.items():
        faults, covered = _faults(parts, profile)
        if faults:
            decisions.record(batch, QUARANTINED, f"by version {version}, {_joined(faults)}")
            continue
        # Before the decision, so that a run that is killed in between finds them again.
        corpus = _without_wild_rows(corpus, parts)
        if covered:
            decisions.record(batch, PASSED, f"checked by version {version}")
        else:
            unchecked.append(batch)
    return corpus, unchecked


def _faults(parts: Sequence[_Examined], profile: Any) -> tuple[list[str], bool]:
    """The faults of one batch, and whether all of it could be judged."""
    wild = fold(add, (part.wild for part in parts))
    if 2 * len(wild.ids) > sum(part.segment.n_live for part in parts):
        return [wild.reason], True
    if not profile:
        return [], False
    judged = [
        profile.judge(part.measures) for part in parts if len(part.wild.ids) < part.segment.n_live
    ]
    faults = dict.fromkeys(fault for found, _ in judged for fault in found)
    return list(faults), all(covered for _, covered in judged)


def _joined(faults: Sequence[str]) -> str:
    n_more = len(faults) - _SHOWN_FAULTS
    return "; ".join(faults[:_SHOWN_FAULTS]) + f"; and {n_more:,} more" * (n_more > 0)


def _with_first_limits(
    corpus: StoredCorpus, registry: Location, survey: Survey, limits: Limits
) -> tuple[StoredCorpus, Limits]:
    """Draw limits for the views that have none yet, and check all earlier rows against them."""
    decisions = GateDecisions.read(corpus.root)
    sound = without_quarantined(corpus, decisions)
    if not (first := new_limits(sound, limits)):
        return corpus, limits
    segments = [one for one in sound.manifest.segments if not decisions.was_accepted(one)]
    examined = _examine(Segments(sound, registry), segments, survey, WildRowSearch(first))
    return _without_wild_rows(corpus, examined), limits | first


def _without_wild_rows(corpus: StoredCorpus, examined: Sequence[_Examined]) -> StoredCorpus:
    for one in examined:
        if len(one.wild.ids):
            corpus = set_aside(corpus, one.segment, pd.Index(one.wild.ids), one.wild.reason)
    return corpus
