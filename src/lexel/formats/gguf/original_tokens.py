"""The tokens of BERT and T5 vocabularies, as they were before llama.cpp's converter listed them."""

import re

from lexel.formats.gguf.keys import Kind, padding_token
from lexel.models.spelling import SPACE_MARK

_BRACKETED = re.compile(r"\[.+\]")
_T5_PIECES, _T5_ROWS, _T5_SENTINELS = 32_000, 32_128, 100


def wordpiece_token(token: str, kind: int) -> str:
    """GGUF marks the tokens that start a word, where WordPiece marks the others."""
    if token.startswith(SPACE_MARK) and token != SPACE_MARK and kind != Kind.CONTROL:
        return token[1:]
    # Old converters left "[unused0]" and its like as they were.
    goes_on = kind in (Kind.NORMAL, Kind.USER_DEFINED) and not _BRACKETED.fullmatch(token)
    return "##" + token if goes_on else token


def restore_unigram_tokens(tokens: list[str], kinds: list[int], mask_id: int | None) -> None:
    """The converter reads SentencePiece's file, and lists padding for what transformers adds."""
    unused = {id for id, kind in enumerate(kinds) if kind == Kind.UNUSED}
    # XLM-R's tokens are moved up by one after the padding is numbered.
    padding = {id for id in unused if tokens[id] in (padding_token(id), padding_token(id - 1))}
    lost = {mask_id: "<mask>"}
    if len(tokens) == _T5_ROWS and padding == set(range(_T5_PIECES, _T5_ROWS)):
        last = _T5_PIECES + _T5_SENTINELS - 1
        lost |= {last - n: f"<extra_id_{n}>" for n in range(_T5_SENTINELS)}
    for id in padding:
        tokens[id] = lost.get(id, padding_token(id))
        kinds[id] = Kind.CONTROL if id in lost else Kind.UNUSED
