"""`lexel.load`."""

from __future__ import annotations

import os

from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.tokenizer import DEFAULT_CACHE_BYTES, Tokenizer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

BUILT_IN = ("lexel-52k",)


def load(
    source: str | os.PathLike[str] = "lexel-52k",
    *,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
) -> Tokenizer:
    """Open a built-in name, a hub id, a folder, or a tokenizer file of any format that Lexel reads.

    `pattern` and `special_tokens` supply what a `.tiktoken` or GGUF file lacks. `cache_bytes`
    bounds the cache of merged words.
    """
    if source in BUILT_IN:
        source = os.path.join(os.path.dirname(__file__), "data", f"{source}.bin")
    path = os.fspath(source)
    is_plain = revision is None and pattern is None and special_tokens is None
    # A current tokenizer.bin needs none of the imports below.
    if is_plain and isinstance(path, str) and path.endswith(".bin") and os.path.isfile(path):
        compiled = CompiledTokenizer.open(path)
        if compiled.tables:
            return Tokenizer(compiled, cache_bytes)
    from lexel.formats.cache import open_compiled

    return Tokenizer(open_compiled(source, revision, pattern, special_tokens), cache_bytes)
