"""Write the stored fixtures of a release, and find those of every release for the tests."""
