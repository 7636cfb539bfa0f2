"""Every process of a pass must run the same version of mvdist.

Tasks refer to mvdist's code by name, so another version would quietly compute something else.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mvdist.errors import ClusterError

# Made of the standard library alone, so that a process with any mvdist, or none, can run it.
installed_version = partial(pkgutil.resolve_name, "mvdist:__version__")


def require_version(found: str | ImportError, expected: str, process: str) -> None:
    """Raise ClusterError unless `found`, what `installed_version` gave there, is expected."""
    if found != expected:
        fault = f"has mvdist {found}"
        if isinstance(found, ImportError):
            fault = f"cannot import mvdist ({found})"
        raise ClusterError(
            f"{process} {fault}, and the client has mvdist {expected}; install that version for "
            "the scheduler and every worker, and restart them"
        )


@dataclass(frozen=True)
class VersionGuard:
    """A task's function, which runs only under the version that made the task.

    A worker can join a pass and take a task before the client has asked for its version.
    """

    function: Callable[..., Any]
    version: str = field(default_factory=installed_version)

    def __call__(self, *arguments: Any) -> Any:
        require_version(installed_version(), self.version, "a Dask worker")
        return self.function(*arguments)
