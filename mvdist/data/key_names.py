"""The names that people give to columns of keys."""

import re

NAMED_LIKE_AN_ID = re.compile(r"(?i:id|index|idx)|.*[_ .-](?i:id)|(?i:id)[_ .-].*|.*[a-z]I[Dd]")
# These could name a measurement too, so they are keys only if no value repeats.
NAMED_LIKE_A_KEY = re.compile(
    f"{NAMED_LIKE_AN_ID.pattern}|(?i:(subj(ect)?|participant|patient|person|sample|case|record|"
    "mouse|animal|donor|specimen|item|user|row|serial|key|(bar)?code|accession|year|date|"
    "timestamp)[_ .-]?(id|no|nr|num|number)?|[efipr]id|seqn|mrn)"
)
