"""Folders, documents and atomic commits, on a disk or an object store."""
