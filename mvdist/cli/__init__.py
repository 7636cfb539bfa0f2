"""The mvdist command."""
