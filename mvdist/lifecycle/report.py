"""What a run did, for people and for programs."""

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
    outcome : what became of the candidate. It is "waiting" if it passed the gate while a rollback
        pins the registry, and "unchanged" if there was nothing new to fit.
    registry, corpus : their paths, without any password
    current : the number of the current version after the run
    candidate : the number of the version that the run added or promoted, or None
    record : that version's lineage and metrics, as `list_models` gives them
    held : every segment that is held back, by this run or an earlier one
    notes : sentences on what the run could not do, or did differently
    unchecked : whether there were too few held-out rows to judge a new segment or the candidate
    n_withheld : how many earlier rows held batches changed, if so many that nothing was fitted
    unused : the number and outcome of a version that an earlier run fitted to these same rows,
        and that was rejected or is waiting
    damaged : whether the rejected version is worse because of its rows, not of a changed job
    wild_ids : the ids of the wild rows that are in use, if this run's candidate was rejected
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
        return bool(self.held) or self.outcome == "rejected" or self.unchecked

    @property
    def headline(self) -> str:
        sentence = self._fate() + " Not everything could be checked." * self.unchecked
        if not self.held:
            return sentence
        names = ", ".join(own.short_name for own in self.held[:5]) + ", ..." * (len(self.held) > 5)
        return f"Held back segment{'s' * (len(self.held) > 1)} {names}. {sentence}"

    def _fate(self) -> str:
        stays = f"version {self.current} stays current" if self.current else "there is no model yet"
        if self.n_withheld:
            return (
                f"Nothing is fitted while {self.n_withheld:,} earlier rows are held with their new "
                f"values; {stays}."
            )
        if self.unused:
            number, outcome = self.unused
            fate = "was rejected" if outcome == "rejected" else "is waiting after a rollback"
            stays = f"version {number} {fate}, and {stays}"
        lack = "is worse" if "comparison" in self.record else "could not be compared"
        return {
            "promoted": f"Promoted version {self.candidate}.",
            "rejected": f"Version {self.candidate} {lack} on held-out rows; {stays}.",
            "waiting": f"Version {self.candidate} passed the gate, but after a rollback {stays}.",
            "unchanged": f"Nothing {'else is new' if self.held else 'new to train on'}; {stays}.",
        }[self.outcome]

    def details(self) -> list[str]:
        """A sentence each on the fit, the comparison and the axes, and then the notes."""
        record, lines = self.record, []
        if record:
            read = f"read {record['n_rows_read']:,}" if record["n_rows_read"] else "read none"
            lines.append(
                f"{record['method']} was fitted to {record['n_training_rows']:,} rows, and its "
                f"passes {read}; {record['n_held_out_rows']:,} more rows are held out."
            )
        if gate := record.get("comparison"):
            measure = gate.get("measure", "mean correlation")
            lines.append(
                f"On {gate['n_rows']:,} held-out rows its {measure} is "
                f"{gate['candidate']:.4f}, against {gate['current']:.4f} for version "
                f"{record['parent']}; it may fall short by {gate['margin']:.4f}."
            )
        if moved := record.get("movement"):
            lines.append(
                f"Its scores differ from version {record['parent']}'s by {moved['distance']:.3f} "
                "of their deviation."
            )
        return lines + self.notes

    def remedies(self) -> list[tuple[str, list[str]]]:
        """What is left for an operator to decide, each with the commands to choose from."""
        remedies = [
            (
                f"{held} {_EARLIER_VALUES * held.changed_stored_rows}"
                "Drop it, or accept it if it is sound:",
                [
                    _command("held", verb, self.corpus, held.short_name)
                    for verb in ("drop", "accept")
                ],
            )
            for held in self.held
        ]
        number, outcome = self.unused or (self.candidate, self.outcome)
        if self.damaged:
            remedies.append(self._mending(number))
        elif outcome in ("rejected", "waiting"):
            advice = f"To use version {number} instead:"
            remedies.append((advice, [_command("models", "promote", self.registry, number)]))
        if self.pinned:
            advice = f"To let later runs replace version {self.current} again:"
            remedies.append((advice, [_command("models", "promote", self.registry, self.current)]))
        return remedies

    def _mending(self, number: int | None) -> tuple[str, list[str]]:
        """The remedy for a damaged version lies in the rows. Promoting it would hide the harm."""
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


def _command(*words: object) -> str:
    return shlex.join(["mvdist", *map(str, words)])
