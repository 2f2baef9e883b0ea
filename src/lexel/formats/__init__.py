"""One module per file format, each to and from a `Definition`."""
