"""Check a corpus's new rows before anything learns from them, and quarantine faulty ones."""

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
from mvdist.errors import InputError, listing
from mvdist.ingestion.quarantine import (
    QuarantinedSegment,
    count_changed_in_quarantine,
    describe_quarantined,
    without_quarantined,
)
from mvdist.ingestion.quarantine_changes import set_aside
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.judges import AnyProfile
from mvdist.lifecycle.gate.wild_rows import Limits, WildRows, WildRowSearch, new_limits
from mvdist.lifecycle.run_rows import CachedRows
from mvdist.lifecycle.survey import Survey
from mvdist.storage.location import Location

# The most stored rows that quarantined batches may have changed, as a share of the usable rows.
# The comparison cannot see the loss: it lacks them too.
_MOST_CHANGED = 0.05
_SHOWN_FAULTS = 3


@dataclass(frozen=True)
class Screened:
    """What the checks of one run found.

    Attributes
    ----------
    usable : the corpus without its quarantine; a newer version, if wild rows were set aside
    quarantined : what is in quarantine, through this run or an earlier one
    limits : the limits on wild rows that every usable row has been checked against
    unchecked : the names of new batches that the current model could not judge in full
    n_changed_in_quarantine : the stored rows that quarantined batches changed, if they are too
        many to train without; otherwise 0
    notes : sentences for the run's report
    """

    usable: StoredCorpus
    quarantined: list[QuarantinedSegment]
    limits: Limits
    unchecked: list[str]
    n_changed_in_quarantine: int
    notes: list[str]


@dataclass(frozen=True)
class _SegmentChecks:
    """One segment's wild rows, and the current model's measures of its other rows."""

    segment: Segment
    wild: WildRows
    measures: Any


def screen(
    corpus: StoredCorpus,
    registry: Location,
    current: CurrentModel | None,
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
        usable = without_quarantined(corpus, decisions).manifest.segments
        earlier = corpus.only([segment for segment in usable if segment not in new])
        profile = current.profile or _profile_now(CachedRows(earlier, registry), current, survey)
        measuring = current.judge.measuring(profile) if profile else None
        search = WildRowSearch(limits, measuring, current.judge.preprocessing)
        checks = _check_segments(CachedRows(corpus, registry), new, survey, search)
        corpus, unchecked = _decide(corpus, checks, profile, current.version.number)
    if new or not current:
        corpus, limits = _with_first_limits(corpus, registry, survey, limits)
    if unchecked:
        notes.append(
            f"New segments were not checked: for {_named(unchecked)}, the model has no component "
            "or too few held-out rows with the same views."
        )
    decisions = GateDecisions.read(corpus.root)
    rows = without_quarantined(corpus, decisions)
    n_changed = count_changed_in_quarantine(corpus, decisions, _MOST_CHANGED * rows.n_rows)
    return Screened(
        rows, describe_quarantined(corpus, decisions), limits, unchecked, n_changed, notes
    )


def _named(batches: Iterable[str]) -> str:
    return listing(sorted(name[:8] for name in batches))


def _unjudged(
    corpus: StoredCorpus, decisions: GateDecisions, current: CurrentModel | None
) -> tuple[list[Segment], set[str]]:
    """Return the segments for the current model to judge, and the batches that it must trust.

    It must trust those that it was fitted to, as it has learnt their faults.
    """
    usable = without_quarantined(corpus, decisions).manifest.segments
    unjudged = [segment for segment in usable if not decisions.has_passed(segment)]
    if not (current and unjudged):
        return [], set(map(batch_name, unjudged))
    fitted_to = _fitted_to(corpus, current)
    trusted = {
        batch_name(segment)
        for segment in unjudged
        if {segment.name, *decisions.names_of(batch_name(segment))} & fitted_to
    }
    return [segment for segment in unjudged if batch_name(segment) not in trusted], trusted


def _fitted_to(corpus: StoredCorpus, current: CurrentModel) -> set[str]:
    """Return the names of this corpus's segments that the current model was fitted to."""
    if "segments" in current.version.record:
        return set(current.version.record["segments"])
    origin = current.model.provenance_["corpus"]
    if origin and origin["path"] == corpus.path:
        with suppress(InputError):
            return open_corpus(corpus.root.url, origin["version"]).manifest.segment_names
    return set()


def _profile_now(earlier: CachedRows, current: CurrentModel, survey: Survey) -> AnyProfile | None:
    """Make a profile from the earlier rows, for a version that has none on file."""
    if not earlier.corpus.n_rows:
        return None
    surveyed, _ = earlier.summarise(survey, "Finding held-out rows")
    return current.judge.profile(surveyed.held_out.rows)


def _check_segments(
    rows: CachedRows, segments: Sequence[Segment], survey: Survey, search: WildRowSearch
) -> list[_SegmentChecks]:
    """Read the segments once, for the search and also for the survey that the fit needs."""
    if not segments:
        return []
    results = rows.summarise_each(segments, search, "Checking new rows", for_later=survey)
    return [
        _SegmentChecks(segment, *found) for segment, found in zip(segments, results, strict=True)
    ]


def _decide(
    corpus: StoredCorpus, checks: Sequence[_SegmentChecks], profile: AnyProfile | None, version: int
) -> tuple[StoredCorpus, list[str]]:
    """Record a decision on each batch that can be judged.

    Return the corpus with wild rows set aside, and the batches that are left without a decision.
    """
    decisions, unchecked = GateDecisions.read(corpus.root), []
    batches: dict[str, list[_SegmentChecks]] = {}
    for checked in checks:
        batches.setdefault(batch_name(checked.segment), []).append(checked)
    for batch, parts in batches.items():
        faults, covered = _faults(parts, profile)
        if faults:
            decisions.record(batch, QUARANTINED, f"version {version} found that {_joined(faults)}")
            continue
        # Before the decision, so that a run that is killed in between finds them again.
        corpus = _without_wild_rows(corpus, parts)
        if covered:
            decisions.record(batch, PASSED, f"checked by version {version}")
        else:
            unchecked.append(batch)
    return corpus, unchecked


def _faults(parts: Sequence[_SegmentChecks], profile: AnyProfile | None) -> tuple[list[str], bool]:
    """The faults of one batch, and whether all of it could be judged."""
    wild = fold(add, (part.wild for part in parts))
    if 2 * len(wild.ids) > sum(part.segment.n_live for part in parts):
        return [wild.reason], True
    if not profile:
        return [], False
    judged = [
        profile.find_faults(part.measures)
        for part in parts
        if len(part.wild.ids) < part.segment.n_live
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
    usable = without_quarantined(corpus, decisions)
    if not (first := new_limits(usable, limits)):
        return corpus, limits
    segments = [
        segment for segment in usable.manifest.segments if not decisions.was_accepted(segment)
    ]
    checks = _check_segments(CachedRows(usable, registry), segments, survey, WildRowSearch(first))
    return _without_wild_rows(corpus, checks), limits | first


def _without_wild_rows(corpus: StoredCorpus, checks: Sequence[_SegmentChecks]) -> StoredCorpus:
    for checked in checks:
        if len(checked.wild.ids):
            corpus = set_aside(
                corpus, checked.segment, pd.Index(checked.wild.ids), checked.wild.reason
            )
    return corpus
