"""The result of a retraining run, with its wording for people."""

import shlex
from dataclasses import dataclass, field
from typing import Any, Literal

from mvdist.errors import listing
from mvdist.ingestion.quarantine import QuarantinedSegment

Outcome = Literal["promoted", "rejected", "waiting", "unchanged"]

_IDS_IN_A_COMMAND = 100
_EARLIER_VALUES = (
    "It changed stored rows: if the fault is in a view that they had already, keep it and ingest "
    "that view's right values with --replace. "
)


@dataclass(frozen=True)
class Retrained:
    """The result of `retrain`.

    Attributes
    ----------
    outcome : {"promoted", "rejected", "waiting", "unchanged"}
        What became of the candidate. It is "waiting" if it passed while a rollback pins the
        registry, and "unchanged" if there was nothing new to fit.
    registry : str
        The registry's path, without any password.
    corpus : str or None
        The corpus's path, or None if the rows were not a stored corpus.
    current : int
        The number of the current version after the run, or 0 if there is none.
    pinned : bool
        Whether a rollback keeps runs from changing the current version.
    candidate : int or None
        The number of the version that the run added or promoted.
    record : dict
        That version's lineage and measures, as `list_models` gives them.
    held : list of QuarantinedSegment
        Every segment in quarantine, through this run or an earlier one; see `held_segments`.
    notes : list of str
        Sentences on what the run could not do, or did differently.
    unchecked : bool
        Whether a new segment or the candidate could not be judged, as with too few held-out rows.
    n_withheld : int
        How many stored rows quarantined batches changed, if so many that nothing was fitted.
    unused : tuple of (int, str) or None
        The number and outcome of a version that an earlier run fitted to these same rows, and that
        was rejected or is waiting.
    damaged : bool
        Whether the rejected version is worse because of its rows, and not of a changed job.
    wild_ids : list
        The ids of the wild rows that are in use, if this run's candidate was rejected.

    Examples
    --------
    >>> report = Retrained("promoted", "models", None, current=2, pinned=False, candidate=2)
    >>> report.headline, report.needs_attention
    ('Promoted version 2.', False)
    """

    outcome: Outcome
    registry: str
    corpus: str | None
    current: int
    pinned: bool
    candidate: int | None = None
    record: dict[str, Any] = field(default_factory=dict)
    held: list[QuarantinedSegment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: bool = False
    n_withheld: int = 0
    unused: tuple[int, Outcome] | None = None
    damaged: bool = False
    wild_ids: list[Any] = field(default_factory=list)

    @property
    def needs_attention(self) -> bool:
        """Whether a segment is in quarantine, the candidate was rejected, or a check was missed."""
        return bool(self.held) or self.outcome == "rejected" or self.unchecked

    @property
    def embed_again(self) -> bool:
        """Whether the run promoted a version whose queries no longer suit the index."""
        return self.outcome == "promoted" and self.record.get("index", {}).get("embed_again", False)

    @property
    def headline(self) -> str:
        """The outcome, in a sentence or two."""
        sentence = self._outcome_sentence() + " Not everything could be checked." * self.unchecked
        if change := _change_of_vectors(self.record):
            sentence += f" {change}"
        if self.embed_again:
            number = self.record["index"]["version"]
            sentence += f" If an index holds version {number}'s vectors, it is time to embed again."
        if not self.held:
            return sentence
        names = ", ".join(segment.short_name for segment in self.held[:5]) + ", ..." * (
            len(self.held) > 5
        )
        return f"Held back segment{'s' * (len(self.held) > 1)} {names}. {sentence}"

    def _outcome_sentence(self) -> str:
        stays = f"version {self.current} stays current" if self.current else "there is no model yet"
        if self.n_withheld:
            return (
                f"Nothing is fitted while {self.n_withheld:,} earlier rows are held with their new "
                f"values; {stays}."
            )
        if self.unused:
            number, outcome = self.unused
            status = "was rejected" if outcome == "rejected" else "is waiting after a rollback"
            stays = f"version {number} {status}, and {stays}"
        lack = "is worse" if "comparison" in self.record else "could not be compared"
        return {
            "promoted": f"Promoted version {self.candidate}.",
            "rejected": f"Version {self.candidate} {lack} on held-out rows; {stays}.",
            "waiting": f"Version {self.candidate} passed the gate, but after a rollback {stays}.",
            "unchanged": f"Nothing {'else is new' if self.held else 'new to train on'}; {stays}.",
        }[self.outcome]

    def details(self) -> list[str]:
        """Describe the run.

        Returns
        -------
        list of str
            A sentence each on the fit, the comparisons, how the scores moved and the recall in the
            index, and then the notes.
        """
        record, lines = self.record, []
        if record:
            lines.append(
                f"{record['method']} was fitted to {record['n_training_rows']:,} rows, and "
                f"{record['n_held_out_rows']:,} more are held out. {_rows_read(record)}"
            )
        if gate := record.get("comparison"):
            measure = gate.get("measure", "mean correlation")
            lines.append(
                f"On {gate['n_rows']:,} held-out rows its {measure} is "
                f"{gate['candidate']:.4f}, against {gate['current']:.4f} for version "
                f"{record['parent']}; a loss of up to {gate['margin']:.4f} is allowed."
            )
        if recall := record.get("retrieval"):
            lines.append(
                f"For {recall['n_rows']:,} held-out queries among {recall['n_gallery']:,} rows, "
                f"its recall@1 is {recall['candidate']:.1%}, against {recall['current']:.1%} for "
                f"version {record['parent']}; a loss of up to "
                f"{100 * recall['margin']:.1f} points is allowed."
            )
        if moved := record.get("movement"):
            lines.append(
                f"Its scores have moved by {moved['distance']:.3f} standard deviations since "
                f"version {record['parent']}."
            )
        if index := record.get("index"):
            lines.append(_recall_in_index(index))
        return lines + self.notes

    def remedies(self) -> list[tuple[str, list[str]]]:
        """List what is left for an operator to decide.

        Returns
        -------
        list of (str, list of str)
            For each decision, the advice and the shell commands to choose from.
        """
        remedies = [
            (
                f"{segment} {_EARLIER_VALUES * segment.changed_stored_rows}"
                "Drop it, or accept it if it is sound:",
                [
                    _command("held", verb, self.corpus, segment.short_name)
                    for verb in ("drop", "accept")
                ],
            )
            for segment in self.held
        ]
        number, outcome = self.unused or (self.candidate, self.outcome)
        if self.damaged:
            remedies.append(self._remedy_for_damage(number))
        elif outcome in ("rejected", "waiting"):
            advice = f"To use version {number} instead:"
            remedies.append((advice, [_command("models", "promote", self.registry, number)]))
        if self.embed_again:
            advice = (
                f"Fill the index from version {number}, and until then embed queries with version "
                f"{self.record['index']['version']}. Afterwards, or if you keep no index:"
            )
            remedies.append((advice, [_command("models", "embedded", self.registry, number)]))
        if self.pinned:
            advice = f"To let later runs replace version {self.current} again:"
            remedies.append((advice, [_command("models", "promote", self.registry, self.current)]))
        return remedies

    def _remedy_for_damage(self, number: int | None) -> tuple[str, list[str]]:
        """Advise mending the rows of a damaged version, as promoting it would hide the harm."""
        if not self.wild_ids:
            advice = (
                f"Version {number} may have learnt from bad rows. Check those that were added, "
                f"changed or deleted since version {self.current}; once they are mended, the next "
                "run tries again."
            )
            return advice, []
        advice = f"Values far outside the usual range are in the rows {listing(self.wild_ids)}."
        if not self.corpus:
            return f"{advice} Mend or remove them.", []
        ids = self.wild_ids[:_IDS_IN_A_COMMAND]
        return f"{advice} Mend them, or delete them:", [_command("delete", self.corpus, "--", *ids)]


def _change_of_vectors(record: dict[str, Any]) -> str | None:
    """Return a sentence if a version's vectors have another width or metric than its parent's."""
    if not (before := record.get("parent_vectors")):
        return None
    old, new = (
        f"{facts['width']:,} {'bit' if facts['metric'] == 'hamming' else 'component'}"
        + "s" * (facts["width"] > 1)
        for facts in (before, record)
    )
    if old != new:
        return f"The width changes from {old} to {new}."
    if before["metric"] != record["metric"]:
        return f"The metric changes from {before['metric']} to {record['metric']}."
    return None


def _rows_read(record: dict[str, Any]) -> str:
    n_read = record["n_rows_read"]
    if n_read >= record["n_training_rows"]:
        return f"The fit read {n_read:,} rows in all."
    return f"The fit reused stored summaries, and read {n_read:,} row{'s' * (n_read != 1)}."


def _recall_in_index(index: dict[str, Any]) -> str:
    if index["recall"] is None:
        return f"Its queries cannot search an index of version {index['version']}'s vectors."
    return (
        f"In an index that version {index['version']} filled with {index['n_gallery']:,} vectors, "
        f"recall@1 is {index['recall']:.1%} with this version's queries and "
        f"{index['earlier_recall']:.1%} with version {index['version']}'s. Embedding again would "
        f"give {index['own_recall']:.1%}."
    )


def _command(*words: object) -> str:
    return shlex.join(["mvdist", *map(str, words)])
