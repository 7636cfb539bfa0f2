"""A real S3-compatible store on loopback, with its telemetry off."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import s3fs

from tests.support.services import wait_until

_SERVICES = ("master", "volume", "filer", "s3")


def _free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


@contextmanager
def seaweedfs(folder, key, secret):
    """Yields the URL of its S3 endpoint, once that takes writes."""
    names = [f"{service}.port{suffix}" for service in _SERVICES for suffix in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    login = {"accessKey": key, "secretKey": secret}
    identity = {"name": "tests", "credentials": [login], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 1000,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def takes_writes():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            client = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=endpoint)
            client.makedirs("ready", exist_ok=True)
            client.pipe_file("ready/file", b"ready")
            return True

    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    try:
        wait_until(takes_writes, "SeaweedFS", 120)
        yield endpoint
    finally:
        process.kill()
        process.wait()
