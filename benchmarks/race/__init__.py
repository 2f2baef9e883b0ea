"""Lexel beside its peers: `python -m benchmarks.race --help`."""
