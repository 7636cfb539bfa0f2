"""The process of the embedded Prefect server, which `mvdist_flows.server_process` starts.

It prints its port, and ends when its standard input closes. The system closes that when the parent
ends, even by `kill -9`.
"""

import gc
import os
import signal
import socket
import sys
import time
from threading import Thread
from types import FrameType

_STOP_SECONDS = 3


def main() -> None:
    Thread(target=_exit_with_parent, daemon=True).start()
    # The port is held from here on, so no other program can take it and be sent the password.
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    # Nearly all that starting makes is kept, so the collector waits until the server is up.
    gc.disable()
    # These take seconds, in which the parent may already die.
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            gc.freeze()
            gc.enable()

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            # SLURM and systemd terminate all of a job's processes at once, and the parent still
            # needs the server to end its run.
            if sig != signal.SIGTERM:
                super().handle_exit(sig, frame)

    app = create_app(ephemeral=True, final=True)
    Server(uvicorn.Config(app, lifespan="on", log_level="error")).run([listener])


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGINT)
    time.sleep(_STOP_SECONDS)
    # The server's state is in database transactions, so it can do without an orderly end.
    os._exit(0)


if __name__ == "__main__":
    main()
