"""Makes the manual's reference pages from the code, and adapts the manual's Markdown to Sphinx."""
