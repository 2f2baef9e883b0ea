"""Which word of a text each of its ids came from.

Most texts are spelled exactly by their tokens, even under a vocabulary that normalizes or lacks
bytes. The tokens' lengths then give the answer, far sooner than splitting the text step by step.
"""

from functools import cache
from itertools import accumulate, groupby
from weakref import WeakKeyDictionary

from lexel.definition import AddedToken
from lexel.tokenizer import Tokenizer, runtime_of

_ADDED: WeakKeyDictionary[Tokenizer, dict[int, AddedToken]] = WeakKeyDictionary()


def words_of(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[int]:
    """A word is a piece that the pre-tokenizers make, or an added token."""
    kernel = runtime_of(tokenizer).kernel
    if not (kernel.is_native and (tokens := _spelling(tokenizer, text, ids))):
        return _traced_words(tokenizer, text)
    added = _added(tokenizer)
    ends_word: list[bool] = []
    for is_added, run in groupby(zip(ids, tokens, strict=True), lambda pair: pair[0] in added):
        parts = [token for _, token in run]
        if is_added:
            ends_word += [True] * len(parts)
        else:
            ends = set(memoryview(kernel.piece_ends(b"".join(parts))).cast("I"))
            ends_word += map(ends.__contains__, accumulate(map(len, parts)))
    return list(accumulate(ends_word[:-1], initial=0))


def _traced_words(tokenizer: Tokenizer, text: str) -> list[int]:
    encode = runtime_of(tokenizer).encode_piece
    count = cache(lambda piece: 1 if isinstance(piece, int) else len(encode(piece)))
    words = enumerate(runtime_of(tokenizer).pipeline.pieces(text))
    return [word for word, piece in words for _ in range(count(piece))]


def _spelling(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[bytes] | None:
    """The tokens' bytes, if side by side they are the text."""
    if not runtime_of(tokenizer).rules.byte_level:
        return None
    added = _added(tokenizer)
    if any(
        t.lstrip or t.rstrip or t.single_word for t in map(added.__getitem__, added.keys() & ids)
    ):
        return None
    tokens = [token or b"" for token in map(runtime_of(tokenizer).kernel.spelling, ids)]
    return tokens if b"".join(tokens) == text.encode(errors="surrogatepass") else None


def _added(tokenizer: Tokenizer) -> dict[int, AddedToken]:
    if tokenizer not in _ADDED:
        _ADDED[tokenizer] = {token.id: token for token in runtime_of(tokenizer).rules.added}
    return _ADDED[tokenizer]
