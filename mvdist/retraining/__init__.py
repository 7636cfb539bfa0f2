"""Keeping a model fresh: incremental fits, the gate, and stable axes."""
