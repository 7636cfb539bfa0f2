"""Which versions' vectors can be searched together, and which version's a user's index holds."""

from mvdist.errors import warn
from mvdist.lifecycle.registry import Registry, Version


def space_of(version: Version) -> int:
    """Return the first of the versions that were turned onto one another, up to this one.

    Two versions' vectors can be compared only if this is the same for both.
    """
    return version.record.get("space_of") or version.number


def indexed_version(registry: Registry) -> Version:
    """Return the version whose vectors the user's index is taken to hold.

    That is the one that the user named. Otherwise it is the earliest, of those not pruned, that the
    current version's queries can search, since an earlier index cannot be in use with it.
    """
    if registry.embedded:
        return registry.version(registry.embedded)
    current = registry.version()
    first = space_of(current)
    earlier = map(registry.version, range(max(first, registry.oldest), current.number))
    for version in earlier:
        was_used = version.number == first or version.record.get("outcome") == "promoted"
        if was_used and space_of(version) == first:
            return version
    return current


def warn_if_index_breaks(before: Registry, after: Registry) -> None:
    """Warn if a version that was made current by hand cannot search the user's index."""
    if not before.current or before.current == after.current:
        return
    indexed, current = indexed_version(before), after.version()
    # Versions that record no metric, such as classifiers, give no reason to suppose an index.
    is_supposed = all("metric" in version.record for version in (indexed, current))
    if (before.embedded or is_supposed) and space_of(indexed) != space_of(current):
        warn(
            f"the vectors of version {current.number} cannot be compared with those of version "
            f"{indexed.number}; if an index holds those, embed its rows again, and then say so "
            "with mark_embedded (mvdist models embedded)"
        )
