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
    checksum = int(google_crc32c.value(payload))
    location.write(payload.data, checksum.to_bytes(4, "little"))
    return checksum


def read_chunk(location: Location, dtype: str, checksum: int) -> NDArray[Any]:
    """The flat, read-only values of a chunk that was committed with this checksum."""
    try:
        data = location.read()
    except FileNotFoundError:
        raise DamagedDataError(
            f"chunk {location} is missing; restore it from a copy or, on a cluster, check that "
            "every worker sees this path"
        ) from None
    payload = np.frombuffer(data, np.uint8)[:-4]
    if data[-4:] != checksum.to_bytes(4, "little") or google_crc32c.value(payload) != checksum:
        raise DamagedDataError(
            f"chunk {location} fails its checksum, so it was cut short or altered; restore it "
            "from a copy"
        )
    if dtype == TEXT:
        return np.asarray(VLenUTF8().decode(payload))
    return payload.view(np.dtype(dtype).newbyteorder("<"))
