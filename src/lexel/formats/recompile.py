"""Reading a `tokenizer.bin` as a source: one from another kernel, or one that gains tokens."""

from collections.abc import Mapping
from pathlib import Path

from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.definition import Definition
from lexel.formats.special_tokens import with_special_tokens


def read(path: Path, *, pattern: None, special_tokens: Mapping[str, int] | None) -> Definition:
    return with_special_tokens(CompiledTokenizer.open(str(path)).definition, special_tokens or {})
