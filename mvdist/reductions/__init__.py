"""Reductions: small summaries of rows that merge, so that one pass can be split among workers.

A reduction has `summarise(block)` and `merge(first, second)`. For planning memory it also has
`summary_bytes`, the size of a summary, and `scratch_bytes`, what it needs while it works.
"""
