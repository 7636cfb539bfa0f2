"""The parameter `unlabelled`, which says whether a label of -1 is a class or means no label."""

from collections.abc import Iterable
from typing import Any

from mvdist.errors import InputError

MINUS_ONE = (-1, "-1")


def blank_labels(unlabelled: object) -> tuple[Any, ...] | None:
    """Check the parameter, and return the labels that mean no label, or None for "auto"."""
    if str(unlabelled) not in ("None", "auto", "-1"):
        raise InputError(f"unlabelled must be -1, None or 'auto', got {unlabelled!r}")
    if unlabelled == "auto":
        return None
    return MINUS_ONE if unlabelled in MINUS_ONE else ()


def refuse_unexplained_minus_one(labels: Iterable[Any], unlabelled: object) -> None:
    """Raise if a training label is -1, and the user has not said what that means."""
    if unlabelled == "auto" and any(label in MINUS_ONE for label in labels):
        raise InputError(
            "some labels are -1, which may be a class or may mean no label; set unlabelled=-1 "
            "if it means no label, or unlabelled=None if it is a class"
        )
