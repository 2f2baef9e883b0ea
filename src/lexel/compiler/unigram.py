"""The tables of a Unigram model; `UnigramTables` in native/tables/tables.hpp describes them."""

from array import array
from collections.abc import Callable

from lexel import _kernel
from lexel.compiler.packing import bundle, numbers, stand_in_ids
from lexel.models.unigram import Unigram


def unigram_tables(
    model: Unigram, word_of: Callable[[str], bytes], byte_level: bool
) -> dict[str, bytes]:
    words = [b""] * len(model.tokens)
    for token, id in model.matchable.items():
        words[id] = word_of(token)
    tables = bundle(
        numbers([model.as_sentencepiece, max(map(len, words), default=0)]),
        _kernel.trie(words),
        array("d", [*model.scores, model.unknown_score]).tobytes(),
        numbers(stand_in_ids(model)),
    )
    return {"unigram": tables, **_kernel.unigram_word_tables(words, tables, not byte_level)}
