"""Rebuild the derived tables of the built-in vocabularies, once their layout has changed."""

from pathlib import Path

from lexel._files import write_bytes
from lexel.formats.binary import Image

for path in Path(__file__).parent.parent.glob("src/lexel/data/*.bin"):
    old = Image.open(str(path))
    new = Image.compile(old.definition, path.name)
    if new.fingerprint != old.fingerprint:
        raise SystemExit(f"{path.name}: the fingerprint would change, which no release may do")
    write_bytes(path, new.data[:])
