"""The chunks of mvdist's own Zarr arrays: raw values, then their CRC-32C.

They are read here and not through Zarr, which takes a missing chunk for the fill value and spends
three times as long on one that is there.
"""

from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8
from numpy.typing import NDArray

from mvdist.errors import DamagedDataError
from mvdist.storage.location import Location

TEXT = "str"


def write_chunk(location: Location, values: NDArray[Any]) -> int:
    """Write one whole chunk and return its checksum."""
    if values.dtype == object:
        payload = np.frombuffer(VLenUTF8().encode(values), np.uint8)
    else:
        little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        payload = little_endian.reshape(-1).view(np.uint8)
    checksum = checksum_of(payload)
    location.write(payload.data, checksum.to_bytes(4, "little"))
    return checksum


def read_checked(location: Location, checksum: int, trailer: bytes = b"") -> NDArray[np.uint8]:
    """A file's bytes before the trailer, which were committed with this checksum."""
    kind = "chunk" if trailer else "file"
    try:
        data = location.read_array()
    except FileNotFoundError:
        raise DamagedDataError(
            f"{kind} {location} is missing; restore it from a copy, open the corpus again if it "
            "has been compacted, or check that every worker sees this path"
        ) from None
    payload = data[: len(data) - len(trailer)]
    if data[len(payload) :].tobytes() != trailer or checksum_of(payload) != checksum:
        raise DamagedDataError(
            f"{kind} {location} fails its checksum, so it was cut short or altered; restore it "
            "from a copy"
        )
    payload.flags.writeable = False
    return payload


def checksum_of(data: Any) -> int:
    return int(google_crc32c.value(data))


def read_chunk(location: Location, dtype: str, checksum: int) -> NDArray[Any]:
    """The flat, read-only values of a chunk that was committed with this checksum."""
    payload = read_checked(location, checksum, checksum.to_bytes(4, "little"))
    if dtype == TEXT:
        return np.asarray(VLenUTF8().decode(payload))
    return payload.view(np.dtype(dtype).newbyteorder("<"))
