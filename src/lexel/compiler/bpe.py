"""The tables of a BPE model; `BpeTables` in native/tables/tables.hpp describes them."""

from lexel import _kernel
from lexel.compiler.packing import NO_ID, numbers
from lexel.errors import UnsupportedError
from lexel.models.bpe import Bpe
from lexel.models.spelling import byte_token


def bpe_tables(model: Bpe, words: list[bytes], byte_level: bool) -> dict[str, bytes]:
    """`words` has, for each id, the text that its token matches."""
    has_every_byte = byte_level and not model.missing_bytes(byte_level)
    fallbacks = [NO_ID] * 256
    if model.byte_fallback:
        fallbacks = [model.ids.get(byte_token(byte), NO_ID) for byte in range(256)]
    if byte_level and not has_every_byte and set(fallbacks) != {NO_ID}:
        raise UnsupportedError("byte_fallback in a byte-level vocabulary that lacks some bytes")
    stand_ins = numbers([*fallbacks, NO_ID if model.unk_id is None else model.unk_id])
    merges = numbers(id for pair in model.merges for id in (*pair, model.joined(*pair)))
    return {
        "bpe.options": numbers([not byte_level, has_every_byte, model.fuse_unk]),
        **_kernel.bpe_tables(words, merges, stand_ins, not byte_level, model.ignore_merges),
    }
