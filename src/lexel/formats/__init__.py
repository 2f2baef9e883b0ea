"""The file formats, each read into a `Definition`. `registry.py` lists them."""
