"""A file's bytes as lines of text."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack

import webencodings

from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import MAX_TABLE_COLUMNS, check_width
from mvdist.errors import InputError
from mvdist.storage.location import Location

MAX_LINE_LENGTH = 32_000_000
# Commas and spaces come last, because they also occur inside numbers and names.
SEPARATORS = "\t;|, "
# No encoding of a table has these.
_BINARY = re.compile(rb"\0\0\0\0|[\x01\x02\x07\x08\x0e-\x1a](?!\0)(?<!\0.)", re.DOTALL)


def read_lines(file: Location, request: Request, stack: ExitStack) -> Iterator[str]:
    """A byte-order mark overrides the request's encoding. Every line ends in \\n, or the file."""
    buffered = io.BufferedReader(stack.enter_context(open_bytes(file)))
    start = buffered.peek(4096)[:4096]
    codec = webencodings.decode(start[:4], request.encoding)[1].codec_info.name
    # Bad bytes are kept, to be found on their line.
    stream = io.TextIOWrapper(buffered, codec, errors="surrogateescape")
    stack.callback(stream.close)
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), ""), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(f"{file}, line {number} is over {MAX_LINE_LENGTH:,} characters long")
        if len(line) > MAX_TABLE_COLUMNS:
            check_width(str(file), max(map(line.count, SEPARATORS[:-1])), 2 * MAX_TABLE_COLUMNS)
        try:
            readable = line.isascii() or bool(line.encode())
        except UnicodeEncodeError:
            readable = False
        if readable and "\0" not in line:
            yield line.removeprefix("\ufeff")
        elif _BINARY.search(start):
            raise InputError(
                f"{file} is neither text nor in a format that mvdist knows by its suffix; save it "
                "as Parquet, CSV or npy"
            )
        elif readable and 4 * start.count(0) < len(start):
            # Too few for UTF-16 without a byte-order mark.
            raise InputError(f"{file}, line {number} has a NUL character; remove it")
        else:
            raise InputError(
                f"{file}, line {number} is not {codec} text; give --encoding, such as "
                "--encoding cp1252 for Excel's CSV in Western Europe and the Americas"
            )
