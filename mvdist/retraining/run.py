"""One retraining run: screen new segments, fit, compare, publish."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from typing import Any

from mvdist.corpus.base import Corpus
from mvdist.corpus.inputs import Views, as_corpus
from mvdist.corpus.manifest import read_manifest
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.verdicts import Verdicts
from mvdist.engine.passes import reduce
from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.ingestion.held import held_segments, without_held
from mvdist.methods.base import Estimator
from mvdist.methods.parameters import number
from mvdist.models.registry import Registry, Version
from mvdist.retraining.candidate import Candidate
from mvdist.retraining.holdout import TrainingRows
from mvdist.retraining.published import Current, earlier_choices, side_files
from mvdist.retraining.report import Outcome, Retrained
from mvdist.retraining.screening import screen
from mvdist.retraining.segments import Segments, Unversioned
from mvdist.retraining.survey import Survey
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
    tolerance = number("0 or more", lambda value: value >= 0)("tolerance", tolerance)
    run = _Run(estimator, Location.of(registry), _SHARE("holdout", holdout), tolerance, refresh)
    check_writable(run.root, "registry")
    for _ in range(_ATTEMPTS):
        rows = _opened(corpus)
        try:
            return run.once(rows)
        except ConcurrentWriteError:
            # The candidate has to face the version that got there first.
            pass
        except DamagedDataError:
            if rows is corpus or not _was_compacted_away(rows):
                raise
    raise ConcurrentWriteError(f"other writers kept changing {run.root} or its corpus; retry")


def training_rows(corpus: PathLike | Views, holdout: float = 0.1) -> Corpus:
    """The rows that `retrain` fits: all but the held-out share and the held segments."""
    return _side_of(corpus, holdout, held_out=False)


def held_out_rows(corpus: PathLike | Views, holdout: float = 0.1) -> Corpus:
    """The share that `training_rows` leaves out, to evaluate a model on."""
    return _side_of(corpus, holdout, held_out=True)


def _side_of(corpus: PathLike | Views, holdout: float, held_out: bool) -> Corpus:
    rows, share = _opened(corpus), _SHARE("holdout", holdout)
    if isinstance(rows, StoredCorpus):
        rows = without_held(rows, Verdicts.read(rows.root))
    surveyed = reduce(rows, list(rows.views), Survey.of(rows.views, share), "Finding held-out rows")
    return TrainingRows(rows, share, surveyed.tally, held_out)


@dataclass(frozen=True)
class _Run:
    estimator: Estimator
    root: Location
    share: float
    tolerance: float
    refresh: bool

    def once(self, corpus: Corpus) -> Retrained:
        self.estimator.check(corpus)
        registry = Registry.read(self.root)
        current, survey = (
            Current.of(registry, corpus, self.estimator),
            Survey.of(corpus.views, self.share),
        )
        report = Retrained("unchanged", str(self.root), None, registry.current, registry.pinned)
        source: Segments | Unversioned = Unversioned(corpus)
        if isinstance(corpus, StoredCorpus):
            screened = screen(corpus, self.root, current, survey)
            source = Segments(screened.sound, self.root)
            report = replace(
                report,
                corpus=corpus.path,
                held=held_segments(corpus),
                notes=screened.notes,
                unchecked=bool(screened.unchecked),
                n_withheld=screened.n_withheld,
            )
        if report.n_withheld or (report.held and not source.corpus.n_rows):
            return report
        if not source.corpus.n_rows:
            raise InputError("the corpus has no rows")

        surveyed, n_read = source.summary(survey, "Finding held-out rows")
        lineage = self._lineage(source, surveyed.digest)
        fitted = self._fitted_before(registry, lineage["fingerprint"])
        if fitted and (again := _without_a_fit(registry, fitted, report)):
            return again

        earlier = {} if self.refresh else earlier_choices(registry)
        candidate = Candidate.fitted(self.estimator, source, self.share, surveyed, earlier)
        before = current.version.record if current else {}
        n_new_rows = source.n_rows_since(before.get("segments", {}))
        reason = _why_read_again(before, lineage, cache_is_gone=n_read > n_new_rows)
        candidate.describe_fit(n_new_rows, source.caches, reason)
        if current:
            candidate.align_with(current, survey)
            candidate.compare_with(current, self.tolerance)
        source.sweep()
        outcome: Outcome = "waiting" if registry.pinned else "promoted"
        outcome = outcome if candidate.passes else "rejected"
        profile = candidate.judge.profile(candidate.held_out)
        files, kept_in = side_files(profile, candidate.rows.choices, earlier)
        record = {"outcome": outcome, "parent": registry.current or None, "kept_in": kept_in}
        report = replace(report, unchecked=report.unchecked or candidate.unchecked)
        record = plain(record | {"unchecked": report.unchecked} | lineage | candidate.record)
        after = registry.add(candidate.model._saved(), record, outcome == "promoted", files)
        report = replace(report, outcome=outcome, current=after.current, candidate=after.newest)
        return replace(report, record=record, notes=report.notes + candidate.notes)

    def _lineage(self, source: Segments | Unversioned, rows_digest: int) -> dict[str, Any]:
        """The fingerprint follows the rows and not their segments, so compaction is not news."""
        job = {
            "method": type(self.estimator).__name__,
            "params": plain(self.estimator.get_params(deep=False)),
            "holdout": self.share,
            "tolerance": self.tolerance,
        }
        corpus = source.corpus
        identity = json.dumps([job, list(corpus.views), corpus.n_rows, rows_digest])
        segments = source.states()
        fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:32]
        return job | {"corpus": corpus.origin(), "segments": segments, "fingerprint": fingerprint}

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
    if fitted.number == registry.current or fitted.number in registry.once_current():
        return report
    if record["outcome"] == "rejected" or registry.pinned:
        return replace(report, unused=(fitted.number, record["outcome"]))
    if record["parent"] != registry.current:
        return None
    # It passed against this very model, and only the pin kept it waiting.
    number = registry.point_at(fitted.number, pinned=False).current
    report = replace(report, outcome="promoted", current=number, candidate=number, record=record)
    return replace(report, unchecked=record.get("unchecked", False))


def _why_read_again(before: dict[str, Any], lineage: dict[str, Any], cache_is_gone: bool) -> str:
    if any(before.get(key) != lineage[key] for key in ("method", "params", "holdout")):
        return "the job has changed"
    return (
        "their summaries are gone" if cache_is_gone else "what is gathered depends on all the rows"
    )


def _opened(corpus: PathLike | Views) -> Corpus:
    return open_corpus(corpus) if isinstance(corpus, str | os.PathLike) else as_corpus(corpus)


def _was_compacted_away(rows: Corpus) -> bool:
    return isinstance(rows, StoredCorpus) and read_manifest(rows.root, rows.version) is None
