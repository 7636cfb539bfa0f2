"""`python -m docs.sitegen` rewrites the reference pages that are made from the code."""

from docs.sitegen.reference import REFERENCE, reference_pages

for name, text in reference_pages().items():
    (REFERENCE / name).write_text(text, "utf-8")
