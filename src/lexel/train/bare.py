"""A bare byte-level BPE of any size: the bytes, then the merges, then the special tokens."""

import re
from collections.abc import Iterable
from dataclasses import replace

from lexel._support.arguments import integer
from lexel.definition import (
    MAX_TOKEN_BYTES,
    MAX_VOCAB_SIZE,
    AddedToken,
    ByteLevel,
    Definition,
    Rules,
    Settings,
    Split,
)
from lexel.errors import InputError
from lexel.models.bpe import Bpe
from lexel.models.spelling import spell, unspell
from lexel.pipeline import patterns
from lexel.train.counts import Counts, Cutter
from lexel.train.merges import MAX_LEARNED_BYTES, add_merges

DEFAULT_SIZE = 52_000
BYTES = Definition(
    Bpe(tuple(spell(bytes(range(256)))), ()),
    Rules(pre_tokenizers=(Split(patterns.LLAMA3), ByteLevel())),
)
# The usual names of the tokens that have a role, without their brackets.
_ROLES = {"eos": "eos|/s|end_?of_?text", "bos": "bos|s|begin_?of_?text", "pad": "pad"}


def checked_special_tokens(given: Iterable[str]) -> list[str]:
    tokens = [given] if isinstance(given, str) else list(given)
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError(f"a special token is a str, not {type(token).__name__}")
        data = token.encode(errors="replace")
        if (
            data.decode() != token
            or token in BYTES.model.ids
            or not 1 < len(data) <= MAX_TOKEN_BYTES
        ):
            raise InputError(
                f"the special token {token!r:.80} must be text of 2 to {MAX_TOKEN_BYTES:,} bytes, "
                "and not the spelling of one byte"
            )
    if len(set(tokens)) < len(tokens):
        raise InputError(f"the special token {max(tokens, key=tokens.count)!r:.80} is there twice")
    return tokens


def checked_size(size: int | None, special_tokens: list[str]) -> int:
    size = DEFAULT_SIZE if size is None else integer("vocab_size", size)
    if not (least := 256 + len(special_tokens)) <= size <= MAX_VOCAB_SIZE:
        raise InputError(
            f"the vocabulary's size must be from {least:,} (the bytes and the special tokens) to "
            f"{MAX_VOCAB_SIZE:,}, not {size:,}"
        )
    return size


def learn_merges(
    cutter: Cutter, counts: Counts, size: int, special_tokens: list[str]
) -> Definition:
    """The bytes, and the merges that bring them to `size` ids."""
    taken = {data for token in special_tokens for data in (token.encode(), unspell(token))}

    def allows(token: bytes) -> bool:
        return len(token) <= MAX_LEARNED_BYTES and token not in taken

    return add_merges(BYTES, cutter, counts, size - BYTES.vocab_size, min_score=1, allows=allows)


def with_special_tokens(definition: Definition, tokens: list[str]) -> Definition:
    first = definition.vocab_size
    added = tuple(AddedToken(id, text, special=True) for id, text in enumerate(tokens, first))
    named_ids = {
        role: token.id
        for token in reversed(added)
        for role, names in _ROLES.items()
        if re.fullmatch(names, token.content.strip("<|>[]").lower())
    }
    return Definition(definition.model, replace(definition.rules, added=added), Settings(named_ids))
