"""Picking among candidates in a way that rounding cannot change."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Candidate = TypeVar("Candidate")

# Closer scores count as tied.
TIE = 1e-6


def best(candidates: Iterable[Candidate], score: Callable[[Candidate], float]) -> Candidate:
    """The first candidate that ties with the highest score."""
    scored = [(score(candidate), candidate) for candidate in candidates]
    highest = max(value for value, _ in scored)
    return next(candidate for value, candidate in scored if value >= highest - TIE)


def climb(
    start: Candidate,
    neighbours: Callable[[Candidate], Iterable[Candidate]],
    score: Callable[[Candidate], float],
    margin: float = TIE,
) -> Candidate:
    """Move to the best neighbour for as long as that gains more than the margin."""
    while True:
        step = best([start, *neighbours(start)], score)
        if score(step) <= score(start) + margin:
            return start
        start = step
