"""What the user asked of one source: what to pick from its files, and how to read it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from mvdist.data.base import ViewSpec
from mvdist.data.readers.table import Axis


@dataclass(frozen=True)
class Request:
    """The options of `open_files` for one source, and its `selectors`, the parts after each #."""

    selectors: tuple[str, ...] = ()
    id: str | None = None
    label: str | None = None
    group: str | None = None
    by_position: bool = False
    missing: str | float = "refuse"
    gaps_are_fill: bool = False
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str = "utf-8"
    # None leaves it to the files.
    items: Axis | None = None
    na: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    categories: bool = False
    # How many lines below the header belong to it, such as a row of units.
    below_header: int = 0
    # The view of the corpus or model that these rows are for.
    expected: ViewSpec | None = None
    # Whether retraining's gate will check these rows for wild values.
    screened: bool = False
    # False for a file that gives only ids, labels or groups. They are then read as its labels.
    wants_values: bool = True
    labels_are_ids: bool = False

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not values, by what they are for."""
        named = {"id": self.id, "label": self.label, "group": self.group}
        return {role: column for role, column in named.items() if column is not None}

    @property
    def na_numbers(self) -> tuple[float, ...]:
        """The numbers that the user says stand for an empty cell."""
        return _numbers_among(self.na)

    @property
    def na_words(self) -> set[str]:
        """The other words that stand for an empty cell."""
        return {word for word in self.na if not _numbers_among((word,))}

    @property
    def real_numbers(self) -> tuple[float, ...]:
        """The numbers that the user says are no codes."""
        return _numbers_among(self.real)

    def after_first_selector(self) -> "Request":
        return replace(self, selectors=self.selectors[1:])

    def is_real(self, column: str) -> bool:
        """Whether the user has said that the column is a measurement, or has picked it by name."""
        picked = self.selectors[-1].casefold().split(",") if self.selectors else []
        name = column.casefold()
        return name in picked or any(fnmatchcase(name, real.casefold()) for real in self.real)


def _numbers_among(words: tuple[str, ...]) -> tuple[float, ...]:
    numbers = []
    for word in words:
        with suppress(ValueError):
            numbers.append(float(word.replace(",", ".")))
    return tuple(numbers)
