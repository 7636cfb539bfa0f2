"""One retraining run: screen new segments, fit, compare, publish."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import read_manifest
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.ingestion.quarantine import without_quarantined
from mvdist.lifecycle.candidate import Candidate
from mvdist.lifecycle.giant_groups import record_giants, recorded_giants, survey_without_giants
from mvdist.lifecycle.holdout import Holdout, TrainingRows
from mvdist.lifecycle.lineage import is_damaged, lineage_of, why_read_again
from mvdist.lifecycle.published import Current, is_same_job
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.report import Outcome, Retrained
from mvdist.lifecycle.screening import screen
from mvdist.lifecycle.segments import Segments, Unversioned
from mvdist.lifecycle.side_files import SideFiles, files_to_write
from mvdist.lifecycle.survey import Survey
from mvdist.lifecycle.wild_rows import Limits, WildRowSearch, new_limits, updated_limits
from mvdist.model.catalogue import saved_name
from mvdist.model.estimator import Estimator
from mvdist.model.parameters import number
from mvdist.storage.documents import plain
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable

_ATTEMPTS = 5
_SHARE = number("above 0 and at most 0.5", lambda value: 0 < value <= 0.5)


def retrain(
    estimator: Estimator,
    corpus: PathLike | Views,
    registry: PathLike,
    *,
    holdout: float = 0.1,
    tolerance: float = 0.001,
    refresh: bool = False,
) -> Retrained:
    """Bring a registry up to date with a corpus, reading only what is new if the method allows.

    Parameters
    ----------
    estimator : the method and its parameters; it is not changed
    corpus : the path of a corpus, or any views. Only a stored corpus is incremental and screened.
    holdout : the share of the rows that no version is trained on
    tolerance : how far below the current model's mean held-out correlation, or accuracy, a
        candidate may be, beyond noise
    refresh : draw new landmarks, where otherwise the current model's are kept
    """
    if not isinstance(estimator, Estimator):
        raise InputError(f"retrain takes an mvdist estimator, not a {type(estimator).__name__}")
    saved_name(type(estimator))
    tolerance = number("0 or more", lambda value: value >= 0)("tolerance", tolerance)
    run = _Run(estimator, Location.of(registry), _SHARE("holdout", holdout), tolerance, refresh)
    check_writable(run.root, "registry")
    for _ in range(_ATTEMPTS):
        rows = _opened(corpus)
        try:
            return run.once(rows)
        except ConcurrentWriteError:
            # The candidate has to face the version that got there first. A corpus that the caller
            # opened stays at its version, so wild rows cannot be set aside in an old one.
            pass
        except DamagedDataError:
            if rows is corpus or not _was_compacted_away(rows):
                raise
    raise ConcurrentWriteError(
        f"other writers kept changing {run.root} or its corpus; retry, with the corpus as a path"
    )


def training_rows(corpus: PathLike | Views, holdout: float = 0.1) -> Corpus:
    """The rows that `retrain` fits: all but the held-out share and the held segments."""
    return _side_of(corpus, holdout, held_out=False)


def held_out_rows(corpus: PathLike | Views, holdout: float = 0.1) -> Corpus:
    """The share that `training_rows` leaves out, to evaluate a model on."""
    return _side_of(corpus, holdout, held_out=True)


def _side_of(corpus: PathLike | Views, share: float, held_out: bool) -> Corpus:
    rows = _opened(corpus)
    holdout = _known_holdout(rows, _SHARE("holdout", share), None)
    if isinstance(rows, StoredCorpus):
        rows = without_quarantined(rows, GateDecisions.read(rows.root))
    holdout, surveyed, _ = survey_without_giants(Unversioned(rows), holdout)
    return TrainingRows(rows, holdout, surveyed.tally, held_out)


def _known_holdout(corpus: Corpus, share: float, current: Current | None) -> Holdout:
    """With the giant groups that earlier runs trained on. Arrays cannot record them."""
    if isinstance(corpus, StoredCorpus):
        return Holdout(share, recorded_giants(corpus))
    if current and "holdout" in current.version.record:
        return replace(Holdout.of_version(current.version.record), share=share)
    return Holdout(share)


@dataclass(frozen=True)
class _Run:
    estimator: Estimator
    root: Location
    share: float
    tolerance: float
    refresh: bool

    def once(self, corpus: Corpus) -> Retrained:
        self.estimator.check(corpus)
        files = SideFiles(Registry.read(self.root))
        report = self._screen_and_update(files, corpus)
        return replace(report, notes=files.notes + report.notes)

    def _screen_and_update(self, files: SideFiles, corpus: Corpus) -> Retrained:
        registry = files.registry
        current = Current.of(files, corpus, self.estimator)
        holdout = _known_holdout(corpus, self.share, current)
        report = Retrained("unchanged", str(self.root), None, registry.current, registry.pinned)
        if not isinstance(corpus, StoredCorpus):
            return self._update(files, current, Unversioned(corpus), holdout, {}, report)

        survey = Survey.of(corpus.views, holdout)
        screened = screen(corpus, self.root, current, survey, files.limits())
        report = replace(
            report,
            corpus=corpus.path,
            held=screened.held,
            notes=screened.notes,
            unchecked=bool(screened.unchecked),
            n_withheld=screened.n_withheld,
        )
        if report.n_withheld or (report.held and not screened.sound.n_rows):
            return report
        if current:
            _forget_old_decisions(corpus, registry.version(registry.newest))
        source = Segments(screened.sound, self.root)
        return self._update(files, current, source, holdout, screened.limits, report)

    def _update(
        self,
        files: SideFiles,
        current: Current | None,
        source: Segments | Unversioned,
        known: Holdout,
        limits: Limits,
        report: Retrained,
    ) -> Retrained:
        """Fit and publish a candidate, unless these rows and this job have one already."""
        registry = files.registry
        if not source.corpus.n_rows:
            raise InputError("the corpus has no rows")
        holdout, surveyed, n_read = survey_without_giants(source, known)
        if holdout != known and isinstance(source, Segments):
            record_giants(source.corpus, holdout.exempt)
        lineage = lineage_of(self.estimator, holdout, self.tolerance, source, surveyed.digest)
        fitted = self._fitted_before(registry, lineage["fingerprint"])
        if fitted and (again := _without_a_fit(registry, fitted, report)):
            return again

        rows = TrainingRows(source.corpus, holdout, surveyed.tally)
        same_job = partial(is_same_job, registry, estimator=self.estimator, rows=rows)
        earlier = {} if self.refresh else files.choices(same_job)
        candidate = Candidate.fitted(self.estimator, source, holdout, surveyed, earlier)
        before = current.version.record if current else {}
        n_new_rows = source.n_rows_since(before.get("segments", {}))
        reason = why_read_again(before, lineage, cache_is_gone=n_read > n_new_rows)
        candidate.describe_fit(n_new_rows, source.caches, reason)
        if current:
            candidate.align_with(current, Survey.of(source.corpus.views, holdout))
            candidate.compare_with(current, self.tolerance)
        wild_ids = [] if candidate.passes else _wild_ids(source, limits)
        source.sweep()

        outcome: Outcome = "waiting" if registry.pinned else "promoted"
        outcome = outcome if candidate.passes else "rejected"
        profile = candidate.judge.profile(candidate.held_out)
        limits = updated_limits(limits, candidate.held_out)
        new_files, kept_in = files_to_write(profile, limits, candidate.rows.choices, earlier)
        report = replace(report, unchecked=report.unchecked or candidate.unchecked)
        record = {
            "outcome": outcome,
            "parent": registry.current or None,
            "kept_in": kept_in,
            "unchecked": report.unchecked,
            "n_wild_rows": len(wild_ids),
        }
        record = plain(record | lineage | candidate.record)
        after = registry.add(candidate.model.saved(), record, outcome == "promoted", new_files)
        return replace(
            report,
            outcome=outcome,
            current=after.current,
            candidate=after.newest,
            record=record,
            notes=report.notes + candidate.notes,
            wild_ids=wild_ids,
            damaged=is_damaged(record, before),
        )

    def _fitted_before(self, registry: Registry, fingerprint: str) -> Version | None:
        for version in map(registry.version, filter(None, (registry.current, registry.newest))):
            record = version.record
            if record.get("fingerprint") == fingerprint and not (
                self.refresh and record["kept_landmarks"]
            ):
                return version
        return None


def _without_a_fit(registry: Registry, fitted: Version, report: Retrained) -> Retrained | None:
    """How a run ends whose candidate exists already. None if it has to face the gate again."""
    record = fitted.record
    if fitted.number == registry.current or fitted.number in registry.once_current(fitted.number):
        return report
    if record["outcome"] == "rejected" or registry.pinned:
        damaged = is_damaged(record, registry.version().record)
        return replace(report, unused=(fitted.number, record["outcome"]), damaged=damaged)
    if record["parent"] != registry.current:
        return None
    # It passed against this very model, and only the pin kept it waiting.
    number = registry.point_at(fitted.number, pinned=False).current
    report = replace(report, outcome="promoted", current=number, candidate=number, record=record)
    return replace(report, unchecked=record.get("unchecked", False))


def _wild_ids(source: Segments | Unversioned, limits: Limits) -> list[Any]:
    """Wild rows that are still in use: an operator accepted them, or arrays cannot hold any."""
    search = WildRowSearch(limits | new_limits(source.corpus, limits))
    (wild, _), _ = source.summary(search, "Looking for wild rows")
    return wild.ids.tolist()


def _forget_old_decisions(corpus: StoredCorpus, newest: Version) -> None:
    """Remove the decisions on segments that the last fit saw and that have since been merged."""
    record = newest.record
    if not record.get("segments") or record["corpus"]["version"] >= corpus.version:
        return
    if gone := record["segments"].keys() - corpus.manifest.segment_names:
        decisions, needed = GateDecisions.read(corpus.root), list(corpus.manifest.segments)
        for version in decisions.base_versions(corpus.manifest.segments):
            needed += base.segments if (base := read_manifest(corpus.root, version)) else []
        decisions.forget(gone, needed)


def _opened(corpus: PathLike | Views) -> Corpus:
    return open_corpus(corpus) if isinstance(corpus, str | os.PathLike) else as_corpus(corpus)


def _was_compacted_away(rows: Corpus) -> bool:
    return isinstance(rows, StoredCorpus) and read_manifest(rows.root, rows.version) is None
