"""Each token of a new vocabulary, spelled in the ids of the old one."""

import re

import lexel
from lexel.tokenizer import runtime_of

Spelling = tuple[int, ...]  # its pieces; there are none if the new id is never emitted

_ENDS_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>")
_SPACED_SYMBOL = re.compile(rb" ?[!-/:-@\[-`{-~]+ ")


def in_old_ids(old: "lexel.Tokenizer", new: "lexel.Tokenizer") -> list[Spelling]:
    """A token that both have is one piece, even if no merge of the old vocabulary makes it."""
    old_markers, new_markers = set(old.markers.values()), set(new.markers.values())
    # The new EOS ends a document, but a chat model's own often ends a turn, so look for another.
    old_end = next((old.markers[end] for end in _ENDS_OF_TEXT if end in old.markers), old.eos_id)
    old_tokens = old.vocabulary()

    def spelling(id: int, token: bytes) -> Spelling:
        if not token:
            return ()
        if new.token_to_id(token) != id:  # a duplicate, such as a byte to fall back on
            return (id,) if old_tokens[id : id + 1] == [token] else ()
        same = old.token_to_id(token)
        if same is not None and (id in new_markers or same not in old_markers):
            return (same,)
        if id == new.eos_id and old_end is not None:
            return (old_end,)
        return tuple(runtime_of(old).encode_part(token, plain=True, at_start=False))

    return [spelling(id, token) for id, token in enumerate(new.vocabulary())]


def bare_symbols(old: "lexel.Tokenizer", new: "lexel.Tokenizer") -> dict[int, int]:
    """For each new token such as " + ", which is a symbol and then a space, the old id of "+"."""
    spaced = {
        id: old.token_to_id(token.strip(b" "))
        for id, token in enumerate(new.vocabulary())
        if _SPACED_SYMBOL.fullmatch(token) and old.token_to_id(token) is None
    }
    return {id: bare for id, bare in spaced.items() if bare is not None}
