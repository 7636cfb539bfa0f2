"""One retraining run: check the new rows, fit a candidate, compare it, and publish it."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import read_manifest
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.design.study import check_ordered
from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.ingestion.quarantine import without_quarantined
from mvdist.lifecycle.cached_source import CachedSource
from mvdist.lifecycle.candidate import Candidate
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.screening import screen
from mvdist.lifecycle.gate.wild_rows import Limits, WildRowSearch, new_limits, updated_limits
from mvdist.lifecycle.giant_groups import record_giants, recorded_giants, survey_without_giants
from mvdist.lifecycle.holdout import Holdout, TrainingRows
from mvdist.lifecycle.kept_design import design_for_holdout
from mvdist.lifecycle.lineage import is_damaged, lineage_of, why_read_again
from mvdist.lifecycle.registry import Registry, Version
from mvdist.lifecycle.release_0_2 import choices_still_apply
from mvdist.lifecycle.report import Outcome, Retrained
from mvdist.lifecycle.run_rows import CachedRows, RunRows
from mvdist.lifecycle.saved_models import load_model
from mvdist.lifecycle.side_files import SideFiles, files_to_write
from mvdist.lifecycle.survey import Survey
from mvdist.lifecycle.width import fit_at_steady_width
from mvdist.model.catalogue import saved_name
from mvdist.model.estimator import Estimator
from mvdist.model.missing_cells import for_fit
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
    ordered: bool | None = None,
) -> Retrained:
    """Bring a registry of models up to date with a corpus.

    New segments are checked against the current model, and faulty ones are quarantined. A candidate
    is then fitted to the other rows, reading only new ones where the method allows. It becomes the
    current version unless it is worse on held-out rows. docs/retraining.md gives the rules.

    Parameters
    ----------
    estimator : estimator
        The method and its parameters. It is cloned, and not changed.
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes. Only a stored corpus is
        checked and cached, for which the run writes into its folder.
    registry : str or Path
        The folder or URL of the versions. It is created by the first run.
    holdout : float, default=0.1
        The share of the rows that no version is trained on: above 0 and at most 0.5.
    tolerance : float, default=0.001
        How far the candidate's mean held-out correlation and its recall, or its accuracy, may be
        below the current model's, beyond noise.
    refresh : bool, default=False
        Whether to draw new landmarks, where otherwise the current model's are kept, and to cut
        a series into stretches anew.
    ordered : bool, optional
        Whether the rows are a series, of which consecutive rows are held out. By default the first
        run finds that out, and later runs keep its answer.

    Returns
    -------
    Retrained
        The outcome, the versions' numbers, the quarantined segments and notes. A rejected
        candidate or a quarantined segment is reported there, and raises nothing.

    Raises
    ------
    InputError
        If a parameter is wrong, the method is not registered, or the current model has other
        columns or is of the other kind (classifier or shared space).
    ConcurrentWriteError
        If other writers changed the registry during each of five attempts.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as registry:
    ...     print(mvdist.retrain(mvdist.RidgeCCA(2), views, registry).headline)
    Promoted version 1.
    """
    if not isinstance(estimator, Estimator):
        raise InputError(f"retrain takes an mvdist estimator, not a {type(estimator).__name__}")
    # Before the fit, in case the model could not be saved after it.
    saved_name(type(estimator))
    tolerance = number("0 or more", lambda value: value >= 0)("tolerance", tolerance)
    check_ordered(ordered)
    share = _SHARE("holdout", holdout)
    run = _Run(estimator, Location.of(registry), share, tolerance, refresh, ordered)
    check_writable(run.root, "registry")
    for _ in range(_ATTEMPTS):
        rows = for_fit(estimator, _opened(corpus), getattr(estimator, "confounds", None))
        try:
            return run.attempt(rows)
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


def training_rows(
    corpus: PathLike | Views,
    holdout: float = 0.1,
    *,
    registry: PathLike | None = None,
    ordered: bool | None = None,
) -> Corpus:
    """Return the rows that `retrain` fits: all that are neither held out nor quarantined.

    Parameters
    ----------
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes.
    holdout : float, default=0.1
        The share of the rows that is held out, as given to `retrain`: above 0 and at most 0.5.
    registry : str or Path, optional
        The registry whose current version cut a series into stretches. Without it, a series is cut
        as a first run of `retrain` would cut it now.
    ordered : bool, optional
        Whether the rows are a series, as given to `retrain`.

    Returns
    -------
    Corpus
        The rows, to pass to `fit`, `transform` or `evaluate`. Finding them takes one pass.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> model = mvdist.RidgeCCA(2).fit(mvdist.training_rows(views))
    """
    return _side_of(corpus, holdout, registry, ordered, held_out=False)


def held_out_rows(
    corpus: PathLike | Views,
    holdout: float = 0.1,
    *,
    registry: PathLike | None = None,
    ordered: bool | None = None,
) -> Corpus:
    """Return the rows that `retrain` holds out, without the quarantined ones.

    A hash of a row's group, or else of its values, decides, so it keeps its side as rows are added.
    Of a series, consecutive rows are held out.

    Parameters
    ----------
    corpus : str, Path, Corpus, list or dict
        A stored corpus or its path, or views in any form that `fit` takes.
    holdout : float, default=0.1
        The share of the rows that is held out, as given to `retrain`: above 0 and at most 0.5.
    registry : str or Path, optional
        The registry whose current version cut a series into stretches. Without it, a series is cut
        as a first run of `retrain` would cut it now.
    ordered : bool, optional
        Whether the rows are a series, as given to `retrain`.

    Returns
    -------
    Corpus
        The rows, to pass to `fit`, `transform` or `evaluate`. Finding them takes one pass.

    Examples
    --------
    >>> import mvdist
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> views = {"top": pixels[:, :32], "bottom": pixels[:, 32:]}
    >>> len(mvdist.held_out_rows(views)) + len(mvdist.training_rows(views))
    1797
    """
    return _side_of(corpus, holdout, registry, ordered, held_out=True)


def _side_of(
    corpus: PathLike | Views,
    share: float,
    registry: PathLike | None,
    ordered: bool | None,
    held_out: bool,
) -> Corpus:
    rows, share, before, model = _opened(corpus), _SHARE("holdout", share), None, None
    if registry is not None:
        model = load_model(registry)
        before = _holdout_of(Registry.read(Location.of(registry)).version(), model)
    design = design_for_holdout(rows, model, before.design if before else None, ordered)
    holdout = Holdout(share, _known_giants(rows, before), design)
    if isinstance(rows, StoredCorpus):
        rows = without_quarantined(rows, GateDecisions.read(rows.root))
    holdout, surveyed, _ = survey_without_giants(RunRows(rows), holdout)
    return TrainingRows(rows, holdout, surveyed.tally, held_out)


def _holdout_of(version: Version, model: Estimator) -> Holdout | None:
    """Return a version's holdout, or None if it was published by hand."""
    return Holdout.of_version(version.record, model) if "holdout" in version.record else None


def _known_giants(corpus: Corpus, before: Holdout | None) -> tuple[int, ...]:
    """Return the giant groups that earlier runs trained on.

    A stored corpus records those itself. For arrays, only the current version's record has them.
    """
    if isinstance(corpus, StoredCorpus):
        return recorded_giants(corpus)
    return before.exempt if before else ()


@dataclass(frozen=True)
class _Run:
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
        report = self._screen_and_fit(files, corpus)
        return replace(report, notes=files.notes + report.notes)

    def _screen_and_fit(self, files: SideFiles, corpus: Corpus) -> Retrained:
        registry = files.registry
        current = CurrentModel.load(files, corpus, self.estimator)
        before = _holdout_of(current.version, current.model) if current else None
        kept = before.design if before and not (self.refresh and before.period) else None
        design = design_for_holdout(corpus, self.estimator, kept, self.ordered)
        holdout = Holdout(self.share, _known_giants(corpus, before), design)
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
        model = fit_at_steady_width(self.estimator, source, current.model if current else None)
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
        profile = candidate.judge.profile(candidate.held_out)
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


def _opened(corpus: PathLike | Views) -> Corpus:
    return open_corpus(corpus) if isinstance(corpus, str | os.PathLike) else as_corpus(corpus)


def _was_compacted_away(rows: Corpus) -> bool:
    return isinstance(rows, StoredCorpus) and read_manifest(rows.root, rows.version) is None
