"""Adding the `special_tokens` that a caller passes to `lexel.load`."""

import operator
from collections.abc import Mapping
from dataclasses import replace

from lexel.definition import AddedToken, Definition
from lexel.errors import InputError
from lexel.formats.ranks import check_size


def with_special_tokens(definition: Definition, special_tokens: Mapping[str, int]) -> Definition:
    """Each token takes a free id, or makes special the one that already has its text."""
    if not isinstance(special_tokens, Mapping) or not all(
        isinstance(text, str) for text in special_tokens
    ):
        raise TypeError("special_tokens must map each token's text to its id")
    added = {token.id: token for token in definition.rules.added}
    ids = {token.content: token.id for token in added.values()}
    tokens = definition.model.tokens
    for text, number in special_tokens.items():
        id = operator.index(number)
        if id < 0 or not text or text.encode(errors="replace").decode() != text:
            raise InputError(f"special_tokens: {text[:60]!r} with the id {id} is not a token")
        check_size(id + 1, len(text.encode()))
        holder = added[id].content if id in added else tokens[id] if id < len(tokens) else None
        if holder not in (None, text):
            raise InputError(f"special_tokens: the id {id} of {text!r} belongs to {holder!r}")
        if ids.get(text, id) != id:
            raise InputError(f"special_tokens: {text!r} already has the id {ids[text]}")
        added[id] = replace(added.get(id, AddedToken(id, text)), special=True)
    rules = replace(definition.rules, added=tuple(added[id] for id in sorted(added)))
    return replace(definition, rules=rules)
