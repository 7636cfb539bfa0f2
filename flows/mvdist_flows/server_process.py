"""Start and stop the process of an embedded Prefect server.

Prefect is not imported here, so the server can start while its parent still imports it.
"""

import atexit
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import mvdist

_STOP_SECONDS = 5


class ServerProcess(NamedTuple):
    """A server that holds its port. Requests wait in the port's queue until it is ready."""

    url: str
    password: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def last_error(self) -> str:
        """Return the line that names the exception in the log of a server that has failed."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").splitlines()
        errors = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception"))]
        return errors[-1] if errors else f"its exit status is {self.process.poll()}"

    def stop(self) -> None:
        """End the process, which stops by itself once its standard input closes."""
        with self.log, self.process:
            try:
                self.process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()


def start_server(settings: Mapping[str, str]) -> ServerProcess:
    """Start a server with `settings` added to its environment.

    It runs until this process ends, since Prefect sends the last of a run's log only then.
    """
    password = f"mvdist:{secrets.token_hex(16)}"
    environment = {**os.environ, **settings, "PREFECT_SERVER_API_AUTH_STRING": password}
    # -P keeps the working folder's files from being imported.
    command = [sys.executable, "-P", str(Path(__file__).with_name("embedded_server.py"))]
    pipe, log = subprocess.PIPE, tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=log, env=environment, start_new_session=True
    )
    assert process.stdout is not None
    port = process.stdout.readline().decode().strip()
    server = ServerProcess(f"http://127.0.0.1:{port}/api", password, process, log)
    atexit.register(server.stop)
    if not port.isdigit():
        raise mvdist.MvdistError(f"the embedded Prefect server got no port ({server.last_error()})")
    return server
