"""A tokenizer for llguidance, which constrains a model's output to a grammar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lexel._support.extras import require
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer, runtime_of

_SPECIAL = b"\xff"  # starts a token that llguidance allows only where a grammar names it


@dataclass(frozen=True)
class _Vocabulary:
    """What `llguidance.TokenizerWrapper` reads."""

    tokenizer: Tokenizer
    tokens: list[bytes]
    eos_token_id: int
    bos_token_id: None = None

    def __call__(self, text: bytes) -> list[int]:
        """The ids of text that a grammar forces. They must spell exactly that text."""
        ids = runtime_of(self.tokenizer).encode_part(text, plain=True, at_start=False)
        if b"".join(map(self.tokens.__getitem__, ids)) == text:
            return ids
        return self._longest_first(text)  # a normalizer or a prefix space has changed it

    def _longest_first(self, text: bytes) -> list[int]:
        ids, start = [], 0
        while start < len(text):
            for end in range(min(len(text), start + 32), start, -1):
                id = self.tokenizer.token_to_id(text[start:end])
                if id is not None and self.tokens[id] == text[start:end]:
                    ids.append(id)
                    break
            else:
                return ids
            start = end
        return ids


def llguidance_tokenizer(
    tokenizer: Tokenizer, *, vocab_size: int | None = None, stop_ids: Sequence[int] | None = None
) -> Any:
    """An `llguidance.LLTokenizer`. It is slow to make, so keep it.

    `vocab_size` is the model's, if that has more rows. `stop_ids` replace the tokenizer's own.
    """
    require("guidance", "llguidance")
    import llguidance

    stops = list(tokenizer.stop_ids if stop_ids is None else stop_ids)
    if not stops:
        raise InputError("the tokenizer has no EOS to end a constrained reply with; pass stop_ids")
    tokens = tokenizer.vocabulary()
    for text, id in tokenizer.markers.items():
        tokens[id] = _SPECIAL + text.encode()
    vocabulary = llguidance.TokenizerWrapper(_Vocabulary(tokenizer, tokens, stops[0]))
    return llguidance.LLTokenizer(vocabulary, n_vocab=vocab_size, eos_token=stops)
