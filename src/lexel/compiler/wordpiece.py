"""The tables of a WordPiece or a WordLevel model; see native/tables/tables.hpp."""

from collections.abc import Callable

from lexel import _kernel
from lexel.compiler.packing import bundle, numbers, stand_in_ids
from lexel.models.word_level import WordLevel
from lexel.models.wordpiece import WordPiece


def wordpiece_tables(
    model: WordPiece, word_of: Callable[[str], bytes], byte_level: bool
) -> dict[str, bytes]:
    tokens, prefix, longest = (
        [token or "" for token in model.tokens],
        model.prefix,
        model.max_characters,
    )
    first = [word_of(token) if len(token) <= longest else b"" for token in tokens]
    later = [word_of(t.removeprefix(prefix)) if t.startswith(prefix) else b"" for t in tokens]
    return _kernel.word_tables(first) | _tables(model, min(longest, 1 << 31), first, later)


def word_level_tables(
    model: WordLevel, word_of: Callable[[str], bytes], byte_level: bool
) -> dict[str, bytes]:
    """To the kernel this is WordPiece for which every word outside the word table is too long."""
    words = [word_of(token or "") for token in model.tokens]
    return _kernel.word_tables(words) | _tables(model, 0, [], [])


def _tables(
    model: WordPiece | WordLevel, longest: int, first: list[bytes], later: list[bytes]
) -> dict[str, bytes]:
    options = numbers([stand_in_ids(model)[-1], longest])
    return {"wordpiece": bundle(options, _kernel.trie(first), _kernel.trie(later))}
