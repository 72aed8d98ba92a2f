"""Experiments that put the papers' claims to the test. README.md has the results."""
