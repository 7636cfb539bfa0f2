"""Picking among candidates in a way that rounding cannot change."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Candidate = TypeVar("Candidate")

# Closer scores count as tied.
TIE = 1e-6


def best(candidates: Iterable[Candidate], score: Callable[[Candidate], float]) -> Candidate:
    """Return the first candidate whose score is within `TIE` of the highest."""
    scored = [(score(candidate), candidate) for candidate in candidates]
    highest = max(value for value, _ in scored)
    return next(candidate for value, candidate in scored if value >= highest - TIE)


def climb(
    start: Candidate,
    neighbours: Callable[[Candidate], Iterable[Candidate]],
    score: Callable[[Candidate], float],
    margin: float = TIE,
) -> Candidate:
    """Move from `start` to the best neighbour while that gains more than `margin`; return the end.

    A candidate is scored several times, so a costly `score` should cache its results.
    """
    while True:
        step = best([start, *neighbours(start)], score)
        if score(step) <= score(start) + margin:
            return start
        start = step
