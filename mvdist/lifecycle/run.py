"""One retraining run: check the new rows, fit a candidate, compare it, and publish it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import read_manifest
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import InputError
from mvdist.lifecycle.cached_source import CachedSource
from mvdist.lifecycle.candidate import Candidate
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.screening import screen
from mvdist.lifecycle.gate.wild_rows import Limits, WildRowSearch, new_limits, updated_limits
from mvdist.lifecycle.giant_groups import known_giants, record_giants, survey_without_giants
from mvdist.lifecycle.holdout import Holdout, TrainingRows
from mvdist.lifecycle.kept_design import design_for_holdout
from mvdist.lifecycle.lineage import is_damaged, lineage_of, why_read_again
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.release_0_2 import choices_still_apply
from mvdist.lifecycle.report import Outcome, Retrained
from mvdist.lifecycle.run_rows import CachedRows, RunRows
from mvdist.lifecycle.side_files import SideFiles, files_to_write
from mvdist.lifecycle.survey import Survey
from mvdist.lifecycle.width import fit_at_steady_width
from mvdist.model.estimator import Estimator
from mvdist.storage.documents import plain
from mvdist.storage.location import Location


@dataclass(frozen=True)
class Run:
    """The arguments of `retrain`. `root` is the registry's folder, and `share` the held-out one."""

    estimator: Estimator
    root: Location
    share: float
    tolerance: float
    refresh: bool
    ordered: bool | None

    def attempt(self, corpus: Corpus) -> Retrained:
        """Run once. Raise ConcurrentWriteError if another writer commits first."""
        self.estimator.check(corpus)
        files = SideFiles(Registry.read(self.root))
        current, run = CurrentModel.load(files, corpus, self.estimator), self
        if current and self.ordered is None and "holdout" in current.version.record:
            run = replace(self, ordered=current.model.fitted_.ordered)
        report = run._screen_and_fit(files, current, corpus)
        return replace(report, notes=files.notes + report.notes)

    def _screen_and_fit(
        self, files: SideFiles, current: CurrentModel | None, corpus: Corpus
    ) -> Retrained:
        registry = files.registry
        before = Holdout.of_version(current.version.record, current.model) if current else None
        kept = before.design if before and not (self.refresh and before.period) else None
        design = design_for_holdout(corpus, self.estimator, kept, self.ordered)
        holdout = Holdout(self.share, known_giants(corpus, before), design)
        report = Retrained("unchanged", str(self.root), None, registry.current, registry.pinned)
        if not isinstance(corpus, StoredCorpus):
            return self._fit_and_publish(files, current, RunRows(corpus), holdout, {}, report)

        survey = Survey.of(corpus.views, holdout)
        screened = screen(corpus, self.root, current, survey, files.limits())
        report = replace(
            report,
            corpus=corpus.path,
            held=screened.quarantined,
            notes=screened.notes,
            unchecked=bool(screened.unchecked),
            n_withheld=screened.n_changed_in_quarantine,
        )
        if report.n_withheld or (report.held and not screened.usable.n_rows):
            return report
        if current:
            _forget_old_decisions(corpus, registry.version(registry.newest))
        rows = CachedRows(screened.usable, self.root)
        return self._fit_and_publish(files, current, rows, holdout, screened.limits, report)

    def _fit_and_publish(
        self,
        files: SideFiles,
        current: CurrentModel | None,
        rows: RunRows,
        known: Holdout,
        limits: Limits,
        report: Retrained,
    ) -> Retrained:
        """Fit and publish a candidate, unless these rows and this job have one already."""
        registry = files.registry
        if not rows.corpus.n_rows:
            raise InputError("the corpus has no rows")
        holdout, surveyed, n_read = survey_without_giants(rows, known)
        if holdout != known and isinstance(rows, CachedRows):
            record_giants(rows.corpus, holdout.exempt)
        lineage = lineage_of(self.estimator, holdout, self.tolerance, rows, surveyed.digest)
        existing = self._version_with(registry, lineage["fingerprint"])
        if existing and (settled := _report_on_existing(registry, existing, report)):
            return settled

        training = TrainingRows(rows.corpus, holdout, surveyed.tally)
        still_apply = partial(choices_still_apply, registry, lineage, training)
        earlier = {} if self.refresh else files.choices(still_apply)
        source = CachedSource(training, rows, list(earlier.values()))
        current_model = current.model if current else None
        model = fit_at_steady_width(self.estimator, source, current_model, self.ordered)
        candidate = Candidate(model, source, surveyed.held_out.rows)
        before = current.version.record if current else {}
        n_new_rows = rows.n_rows_since(before.get("segments", {}))
        reason = why_read_again(before, lineage, cache_is_gone=n_read > n_new_rows)
        candidate.describe_fit(n_new_rows, reason)
        if current:
            candidate.compare_with(current, registry, self.tolerance)
        wild_ids = [] if candidate.passes else _wild_ids(rows, limits)
        rows.remove_unused_summaries()

        outcome: Outcome = "waiting" if registry.pinned else "promoted"
        outcome = outcome if candidate.passes else "rejected"
        profile = candidate.judge.profile(holdout.design.grouped(candidate.held_out))
        limits = updated_limits(limits, candidate.held_out)
        new_files, kept_in = files_to_write(profile, limits, source.choices, earlier)
        report = replace(report, unchecked=report.unchecked or candidate.unchecked)
        record = {
            "outcome": outcome,
            "parent": registry.current or None,
            "kept_in": kept_in,
            "unchecked": report.unchecked,
            "n_wild_rows": len(wild_ids),
        }
        record = plain(record | lineage | candidate.record)
        after = registry.add(model.saved(), record, outcome == "promoted", new_files)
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

    def _version_with(self, registry: Registry, fingerprint: str) -> Version | None:
        """Return the current or newest version, if it was fitted by this job to these very rows."""
        for version in map(registry.version, filter(None, (registry.current, registry.newest))):
            record = version.record
            if record.get("fingerprint") == fingerprint and not (
                self.refresh and record["kept_landmarks"]
            ):
                return version
        return None


def _report_on_existing(
    registry: Registry, existing: Version, report: Retrained
) -> Retrained | None:
    """End a run whose candidate exists already, or return None if it must be fitted again."""
    record = existing.record
    if existing.number == registry.current or existing.number in registry.once_current(
        existing.number
    ):
        return report
    if record["outcome"] == "rejected" or registry.pinned:
        damaged = is_damaged(record, registry.version().record)
        return replace(report, unused=(existing.number, record["outcome"]), damaged=damaged)
    if record["parent"] != registry.current:
        return None
    # It passed against this very model, and only the pin kept it waiting.
    number = registry.point_at(existing.number, pinned=False).current
    report = replace(report, outcome="promoted", current=number, candidate=number, record=record)
    return replace(report, unchecked=record.get("unchecked", False))


def _wild_ids(rows: RunRows, limits: Limits) -> list[Any]:
    """Return the ids of wild rows in use: accepted by an operator, or in arrays, unscreened."""
    search = WildRowSearch(limits | new_limits(rows.corpus, limits))
    (wild, _), _ = rows.summarise(search, "Looking for wild rows")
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
