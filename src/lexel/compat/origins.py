"""Which characters and which word of a text each of its ids came from.

Most texts are spelled exactly by their tokens, even under a vocabulary that normalizes or lacks
bytes. The tokens' lengths then give the answer, far sooner than tracing the text step by step.
"""

from functools import cache
from itertools import accumulate, groupby, pairwise
from weakref import WeakKeyDictionary

from lexel.definition import AddedToken, UnicodeForm
from lexel.text.offsets import trim
from lexel.text.spans import Span
from lexel.tokenizer import Tokenizer

CONTINUATIONS = bytes(range(0x80, 0xC0))

_ADDED: WeakKeyDictionary[Tokenizer, dict[int, AddedToken]] = WeakKeyDictionary()


def spans_of(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[Span]:
    if tokenizer._kernel.spells_its_text or not (tokens := _spelling(tokenizer, text, ids)):
        return tokenizer.encode_with_offsets(text, add_special_tokens=False)[1]
    if text.isascii():
        spans = list(pairwise(accumulate(map(len, tokens), initial=0)))
    else:
        begun = accumulate((len(t.translate(None, CONTINUATIONS)) for t in tokens), initial=0)
        pairs = zip(pairwise(begun), tokens, strict=True)
        spans = [(start - (token[0] in CONTINUATIONS), end) for (start, end), token in pairs]
    frame = tokenizer._rules.frame
    if not frame.trim_offsets:
        return spans
    added, spelled = _added(tokenizer), tokenizer._definition.model.tokens
    texts = [added[id].content if id in added else spelled[id] or "" for id in ids]
    return trim(spans, texts, frame.trim_keeps_prefix_space)


def words_of(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[int]:
    """A word is a piece that the splitters make, or an added token."""
    if not (tokenizer._kernel.is_native and (tokens := _spelling(tokenizer, text, ids))):
        return _traced_words(tokenizer, text)
    added = _added(tokenizer)
    ends_word: list[bool] = []
    for is_added, run in groupby(zip(ids, tokens, strict=True), lambda pair: pair[0] in added):
        parts = [token for _, token in run]
        if is_added:
            ends_word += [True] * len(parts)
        else:
            ends = set(memoryview(tokenizer._kernel.piece_ends(b"".join(parts))).cast("I"))
            ends_word += map(ends.__contains__, accumulate(map(len, parts)))
    return list(accumulate(ends_word[:-1], initial=0))


def _traced_words(tokenizer: Tokenizer, text: str) -> list[int]:
    from lexel.reference import merge, pieces

    definition = tokenizer._definition
    count = cache(lambda piece: 1 if isinstance(piece, int) else len(merge(definition, piece)))
    words = enumerate(pieces(definition.rules, text))
    return [word for word, piece in words for _ in range(count(piece))]


def _spelling(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[bytes] | None:
    """The tokens' bytes, if side by side they are the text."""
    rules = tokenizer._rules
    if not rules.byte_level or rules.normalizers not in ((), (UnicodeForm("NFC"),)):
        return None
    added = _added(tokenizer)
    if any(
        t.lstrip or t.rstrip or t.single_word for t in map(added.__getitem__, added.keys() & ids)
    ):
        return None
    tokens = [tokenizer._kernel.spelling(id) or b"" for id in ids]
    return tokens if b"".join(tokens) == text.encode(errors="surrogatepass") else None


def _added(tokenizer: Tokenizer) -> dict[int, AddedToken]:
    if tokenizer not in _ADDED:
        _ADDED[tokenizer] = {token.id: token for token in tokenizer._rules.added}
    return _ADDED[tokenizer]
