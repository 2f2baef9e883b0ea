"""Rebuild the derived tables of the built-in vocabularies, once their layout has changed."""

from pathlib import Path

from lexel.compiler.tokenizer_bin import CompiledTokenizer

for path in Path(__file__).parent.parent.glob("src/lexel/data/*.bin"):
    old = CompiledTokenizer.open(str(path))
    new = CompiledTokenizer.compile(old.definition, path.name)
    if new.fingerprint != old.fingerprint:
        raise SystemExit(f"{path.name}: the fingerprint would change, which no release may do")
    new.save(path)
