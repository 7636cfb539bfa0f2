"""Helpers that tests share. A test file imports these, and never another test file."""
