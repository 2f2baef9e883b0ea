"""Plumbing that the rest of the package shares."""
