"""Which word of a text each of its ids came from.

Most texts are spelled exactly by their tokens, even under a vocabulary that normalizes or lacks
bytes. The tokens' lengths then give the answer, far sooner than splitting the text step by step.
"""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate, groupby

from lexel.definition import AddedToken
from lexel.runtime import Runtime
from lexel.tokenizer import Tokenizer, runtime_of


def words_of(
    tokenizer: Tokenizer, added: Mapping[int, AddedToken], text: str, ids: list[int]
) -> list[int]:
    """A word is a piece that the pre-tokenizers make, or one of the `added` tokens."""
    runtime = runtime_of(tokenizer)
    kernel = runtime.kernel
    used = map(added.__getitem__, added.keys() & ids)
    looks_around = any(token.lstrip or token.rstrip or token.single_word for token in used)
    if looks_around or not (kernel.is_native and runtime.rules.byte_level):
        return _traced_words(runtime, text)
    tokens = [token or b"" for token in map(kernel.spelling, ids)]
    if not tokens or b"".join(tokens) != text.encode(errors="surrogatepass"):
        return _traced_words(runtime, text)
    ends_word: list[bool] = []
    for is_added, run in groupby(zip(ids, tokens, strict=True), lambda pair: pair[0] in added):
        parts = [token for _, token in run]
        if is_added:
            ends_word += [True] * len(parts)
        else:
            ends = set(memoryview(kernel.piece_ends(b"".join(parts))).cast("I"))
            ends_word += map(ends.__contains__, accumulate(map(len, parts)))
    return list(accumulate(ends_word[:-1], initial=0))


def _traced_words(runtime: Runtime, text: str) -> list[int]:
    count = cache(lambda piece: 1 if isinstance(piece, int) else len(runtime.encode_piece(piece)))
    words = enumerate(runtime.pipeline.pieces(text))
    return [word for word, piece in words for _ in range(count(piece))]
