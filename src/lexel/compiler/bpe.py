"""The tables of a BPE model; `BpeTables` in native/tables/tables.hpp describes them."""

from array import array
from collections.abc import Callable
from itertools import product

from lexel import _kernel
from lexel.compiler.packing import NO_ID, numbers, stand_in_ids
from lexel.models.bpe import Bpe

# Where in a word a token stands. Mirrored in native/tables/tables.hpp.
_PREFIXED, _SUFFIXED = 1, 2


def bpe_tables(model: Bpe, word_of: Callable[[str], bytes], byte_level: bool) -> dict[str, bytes]:
    """`word_of` gives the text that a token matches."""
    affixes = _PREFIXED * bool(model.prefix) | _SUFFIXED * bool(model.suffix)
    words = [word_of(token or "") for token in model.tokens]
    has_every_byte = byte_level and not affixes and not model.missing_bytes(byte_level)
    options = [has_every_byte, model.fuse_unk, affixes, len(word_of(model.prefix))]
    stand_ins = numbers(stand_in_ids(model))
    if affixes:
        tables = _with_affixes(model, word_of, stand_ins, affixes, byte_level)
        tables |= _kernel.word_tables(words) if model.ignore_merges else {}
    else:
        merges = numbers(id for pair in model.merges for id in (*pair, model.joined(*pair)))
        rules = (not byte_level, model.ignore_merges, 0)
        tables = _kernel.bpe_tables(words, bytes(len(words)), merges, stand_ins, *rules)
    return {"bpe.options": numbers(options), **tables}


def _with_affixes(
    model: Bpe, word_of: Callable[[str], bytes], stand_ins: bytes, affixes: int, byte_level: bool
) -> dict[str, bytes]:
    """The kernel needs one text for each token, but "##a" may be "a" inside a word, or itself.

    So each reading of a token becomes a token of its own, and gets its true id back afterwards.
    """
    size, whole = len(model.tokens), affixes & _SUFFIXED
    words, places, true_ids = [b""] * size, bytearray([whole] * size), list(range(size))
    readings: dict[tuple[int, int], int] = {}
    for (token, id), place in product(model.ids.items(), {n & affixes for n in range(4)}):
        prefix, suffix = model.prefix * (place & _PREFIXED), model.suffix * (place >> 1)
        body = token[len(prefix) : len(token) - len(suffix)]
        if body and prefix + body + suffix == token:
            readings[id, place] = id if place == whole else len(words)
            if place != whole:
                words.append(b"")
                places.append(place)
                true_ids.append(id)
            words[readings[id, place]] = word_of(body)
    merges: list[int] = []
    for left, right in model.merges:
        # The readings of one merge share its rank, so they go from a word's start to its end.
        for start, end in product(range(1 + bool(model.prefix)), range(0, whole + 1, _SUFFIXED)):
            parts = (left, start), (right, affixes & _PREFIXED | end)
            triple = *parts, (model.joined(left, right), start | end)
            if all(part in readings for part in triple):
                merges += (readings[part] for part in triple)
    rules = (not byte_level, False, affixes)
    tables = _kernel.bpe_tables(words, bytes(places), numbers(merges), stand_ins, *rules)
    symbols = array("I", tables["bpe.symbol_ids"])
    return tables | {"bpe.symbol_ids": numbers(n if n == NO_ID else true_ids[n] for n in symbols)}
