"""What every iterative solver says when it runs out of steps."""

from mvdist.errors import warn


def warn_unconverged(what: str, max_iter: int) -> None:
    warn(f"{what} did not converge in {max_iter:,} iterations; raise max_iter or tol")
