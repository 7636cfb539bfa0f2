"""The process of the embedded Prefect server, which `mvdist_flows.server` starts.

It prints its port, and ends when its standard input closes. The system closes that when the parent
ends, even by `kill -9`.
"""

import os
import socket
import sys
from threading import Thread


def main() -> None:
    Thread(target=_exit_with_parent, daemon=True).start()
    # The port is held from here on, so no other program can take it and be sent the password.
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    # These take seconds, in which the parent may already die.
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    uvicorn.Server(uvicorn.Config(app, lifespan="on", log_level="error")).run([listener])


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    # The server's state is in database transactions, so it needs no orderly end.
    os._exit(0)


if __name__ == "__main__":
    main()
