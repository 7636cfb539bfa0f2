"""How much memory a pass needs, and whether it is there."""

from dataclasses import dataclass

import dask
from dask.utils import format_bytes, parse_bytes
from distributed.system import MEMORY_LIMIT

from mvdist.errors import MemoryBudgetError


@dataclass(frozen=True)
class Footprint:
    """Bytes of one summary, and of one task's scratch space."""

    summary: int = 0
    scratch: int = 0

    def per_task(self, block_bytes: int) -> int:
        # The running summary, the newest and their merge; two blocks and two working copies.
        return 3 * self.summary + self.scratch + 4 * block_bytes


def local_memory() -> int:
    """The `mvdist.memory` setting, or else this machine's or container's memory."""
    return parse_bytes(dask.config.get("mvdist.memory", MEMORY_LIMIT))


def summary_budget() -> int:
    """The most that per-fold summaries may take. Fixed, so that hardware cannot change a model."""
    return parse_bytes(dask.config.get("mvdist.summary-budget", "1GB"))


def require_memory(needed: int, available: int, where: str, remedy: str) -> None:
    if needed > available:
        raise MemoryBudgetError(
            f"this job needs about {format_bytes(needed)} {where}, which has "
            f"{format_bytes(available)}; use fewer columns, landmarks or components, or {remedy}. "
            "RidgeCCA, GCCA, RGCCA, KernelCCA and SparseCCA take wide views"
        )


def require_local_memory(needed: int) -> None:
    require_memory(needed, local_memory(), "on this machine", "a machine with more memory")
