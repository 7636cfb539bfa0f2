"""What a manifest notes of each source file that has been read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

_DROPPED = "dropped:"


@dataclass(frozen=True)
class FileRecord:
    """`segments` are those of the batch that the file came in, each marked if it was dropped."""

    stamp: str
    segments: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str) -> "FileRecord":
        stamp, *segments = text.split()
        return cls(stamp, tuple(segments))

    def __str__(self) -> str:
        return " ".join([self.stamp, *self.segments])

    @property
    def n_dropped(self) -> int:
        return sum(name.startswith(_DROPPED) for name in self.segments)

    @property
    def left_no_rows(self) -> bool:
        return 0 < self.n_dropped == len(self.segments)


def with_dropped(files: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    def marked(record: FileRecord) -> FileRecord:
        segments = tuple(_DROPPED * (name in names) + name for name in record.segments)
        return replace(record, segments=segments)

    return {key: str(marked(FileRecord.read(text))) for key, text in files.items()}
