"""Plumbing that the rest of the package shares. Nothing here knows what a tokenizer is."""
