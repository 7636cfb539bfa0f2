"""What a manifest notes of each source file that has been read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

_DROPPED = "dropped:"


@dataclass(frozen=True)
class FileRecord:
    """One entry of `Manifest.files`, where it is stored as text.

    Attributes
    ----------
    stamp : changes with the file's size or time
    segments : those of the batch that the file came in, each marked if it was dropped
    digest : of its view, its path within its source and its bytes; mvdist 0.2 noted none
    """

    stamp: str
    segments: tuple[str, ...] = ()
    digest: str = ""

    @classmethod
    def read(cls, text: str) -> "FileRecord":
        marks, *segments = text.split()
        stamp, _, digest = marks.partition("/")
        return cls(stamp, tuple(segments), digest)

    def __str__(self) -> str:
        return " ".join([f"{self.stamp}/{self.digest}".rstrip("/"), *self.segments])

    @property
    def dropped(self) -> list[str]:
        """The names of its segments that were dropped."""
        return [name.removeprefix(_DROPPED) for name in self.segments if name.startswith(_DROPPED)]

    @property
    def left_no_rows(self) -> bool:
        return 0 < len(self.dropped) == len(self.segments)


def lack_stamps(texts: Mapping[str, str], keys: Sequence[str], stamps: Sequence[str]) -> list[bool]:
    """For each key, whether no stored record has its stamp. Every run asks this of every file."""
    pairs = zip(keys, stamps, strict=True)
    return [not texts.get(key, "").startswith(f"{stamp}/") for key, stamp in pairs]


def digest_of(text: str) -> str:
    """The digest in a stored record, without the cost of reading all of it."""
    return text.partition(" ")[0].partition("/")[2]


def with_dropped(files: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    def marked(record: FileRecord) -> FileRecord:
        segments = tuple(_DROPPED * (name in names) + name for name in record.segments)
        return replace(record, segments=segments)

    return {key: str(marked(FileRecord.read(text))) for key, text in files.items()}
