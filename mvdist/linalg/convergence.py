"""What every iterative solver says when it runs out of steps."""

from mvdist.errors import warn


def warn_unconverged(what: str, max_iter: int) -> None:
    """Warn that `what`, such as a method's name, stopped at `max_iter` iterations."""
    warn(f"{what} did not converge in {max_iter:,} iterations; raise max_iter or tol")
