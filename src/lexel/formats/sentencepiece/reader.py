"""A SentencePiece model file. The field numbers are those of `sentencepiece_model.proto`."""

import base64
import struct
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lexel._support.files import read_bytes
from lexel.definition import (
    AddedToken,
    Decoding,
    Definition,
    Rules,
    SentencePieceNormalizer,
    Settings,
    check_size,
)
from lexel.errors import DetailedError, FormatError, UnsupportedError, located
from lexel.formats.hf.json_node import Node, shown
from lexel.formats.hf.tokenizer_json import check_normalizers
from lexel.formats.hf.unigram import MAX_SCORE
from lexel.formats.ranks import merges_by_score
from lexel.formats.sentencepiece.protobuf import BYTES, FIXED32, VARINT, Key, fields, varint
from lexel.models.bpe import Bpe
from lexel.models.spelling import BYTE_TOKEN, SPACE_MARK, byte_token
from lexel.models.unigram import Unigram
from lexel.pipeline.charsmap import charsmap_of

MAX_MODEL_BYTES = 32 << 20
MAX_NESTED_SYMBOLS = 64  # of more that match at one place, the library misses the longest

_UNIGRAM, _BPE, _WORD, _CHAR = range(1, 5)
_NAMED = {"bos": (46, b"<s>"), "eos": (47, b"</s>"), "pad": (48, b"<pad>")}
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)

_Message = Mapping[Key, bytes]


class _Piece(NamedTuple):
    text: str
    score: float
    kind: int


def read(path: Path) -> Definition:
    """The file alone, as the library reads it."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    try:
        definition = _definition(*_parse(data))
    except DetailedError as error:
        raise located(error, path) from None
    check_normalizers(Node(None, path, "the normalizer"), definition.rules)
    return definition


def _parse(data: bytes) -> tuple[list[_Piece], _Message, _Message]:
    """The pieces, the trainer's settings and the normalizer's."""
    pieces: list[_Piece] = []
    specs: dict[int, dict[Key, bytes]] = defaultdict(dict)
    for (number, kind), value in fields(data):
        if (number, kind) == (1, BYTES):
            pieces.append(_piece(dict(fields(value)), len(pieces)))
        elif number in (2, 3, 5) and kind == BYTES:
            specs[number].update(fields(value))
    if not (pieces and 2 in specs and 3 in specs):
        raise FormatError("the SentencePiece model is cut short: its pieces or settings are absent")
    if specs[5].get((2, BYTES)):
        raise UnsupportedError("a denormalizer, which rewrites decoded text, is not supported")
    return pieces, specs[2], specs[3]


def _piece(message: _Message, id: int) -> _Piece:
    data, kind = message.get((1, BYTES), b""), _number(message, 3, _NORMAL)
    (score,) = struct.unpack("<f", message.get((2, FIXED32), bytes(4)))
    check_size(id + 1, len(data))
    text = data.decode(errors="replace")
    if not (text and text.encode() == data and abs(score) <= MAX_SCORE and 1 <= kind <= _BYTE):
        raise FormatError(f"piece {id} ({shown(text)}) has a damaged text, score or type")
    return _Piece(text, score, kind)


def _number(message: _Message, field: int, default: int) -> int:
    return varint(message[field, VARINT])[0] if (field, VARINT) in message else default


def _definition(pieces: list[_Piece], trainer: _Message, normalizer: _Message) -> Definition:
    byte_fallback = bool(_number(trainer, 35, False))
    if byte_fallback:  # the library then passes over a piece that is NUL
        pieces = [p._replace(kind=_UNUSED) if p.text == "\0" else p for p in pieces]
    unk_id = _check_pieces(pieces, byte_fallback)
    symbols = {p.text: id for id, p in enumerate(pieces) if p.kind == _USER_DEFINED}
    added = [
        AddedToken(id, piece.text, special=True)
        for id, piece in enumerate(pieces)
        if piece.kind in (_CONTROL, _UNKNOWN)
    ]
    controls = {token.content.encode(): token.id for token in added if token.id != unk_id}
    texts = {name: trainer.get((n, BYTES)) or usual for name, (n, usual) in _NAMED.items()}
    named = {name: controls[text] for name, text in texts.items() if text in controls}

    model: Bpe | Unigram
    if (kind := _number(trainer, 3, _UNIGRAM)) == _UNIGRAM:
        model = _unigram(pieces, unk_id, byte_fallback)
    elif kind in (_BPE, _CHAR):
        model = _bpe(pieces, _merges(pieces) if kind == _BPE else (), unk_id, byte_fallback)
        _check_nesting(symbols)
        # A symbol with a real space is never found, since spaces are marks by then.
        added += [AddedToken(id, s, normalized=True) for s, id in symbols.items() if " " not in s]
    else:
        raise UnsupportedError(
            f"the model type {'WORD' if kind == _WORD else kind} is not supported; "
            "Lexel runs UNIGRAM, BPE and CHAR"
        )
    step = _normalizer(normalizer, bool(_number(trainer, 24, False)), tuple(symbols))
    decoding = Decoding(False, SPACE_MARK, byte_fallback, step.dummy_space == "prefix")
    rules = Rules(tuple(sorted(added, key=lambda token: token.id)), (step,), decoding=decoding)
    return Definition(model.without(set()), rules, Settings(named | {"unk": unk_id}))


def _check_pieces(pieces: Sequence[_Piece], byte_fallback: bool) -> int:
    """Refuse what the library does, and give the unknown piece's id."""
    ids: dict[str, int] = {}
    for id, (text, _, kind) in enumerate(pieces):
        if ids.setdefault(text, id) != id:
            raise FormatError(f"the ids {ids[text]} and {id} are both the piece {shown(text)}")
        if "\0" in text and (text, kind) != ("\0", _UNUSED):
            raise FormatError(f"piece {id} ({shown(text)}) holds a NUL")
    expected = {byte_token(byte) for byte in range(256) if byte_fallback}
    if {piece.text for piece in pieces if piece.kind == _BYTE} != expected:
        raise FormatError("a model has all 256 byte pieces with byte_fallback, and none without")
    unknown = [id for id, piece in enumerate(pieces) if piece.kind == _UNKNOWN]
    if len(unknown) != 1:
        raise FormatError(f"the model has {len(unknown)} unknown pieces, and needs one")
    return unknown[0]


def _check_nesting(symbols: Mapping[str, int]) -> None:
    starts: list[str] = []
    for symbol in sorted(symbols):
        starts = [*filter(symbol.startswith, starts), symbol]
        if len(starts) > MAX_NESTED_SYMBOLS:
            raise UnsupportedError(
                f"the user-defined symbol {shown(symbol)} starts with more symbols than the "
                f"limit of {MAX_NESTED_SYMBOLS}"
            )


def _normalizer(spec: _Message, suffix: bool, symbols: tuple[str, ...]) -> SentencePieceNormalizer:
    if not _number(spec, 5, True):
        raise UnsupportedError("escape_whitespaces=false is not supported")
    charsmap = base64.b64encode(spec.get((2, BYTES), b"")).decode()
    charsmap_of(charsmap)
    return SentencePieceNormalizer(
        charsmap,
        ("suffix" if suffix else "prefix") if _number(spec, 3, True) else "none",
        remove_extra_spaces=bool(_number(spec, 4, True)),
        protected=symbols,
    )


def _unigram(pieces: Sequence[_Piece], unk_id: int, byte_fallback: bool) -> Unigram:
    # An unknown character's score comes from the lowest, which must be a normal piece's.
    lowest = min((piece.score for piece in pieces if piece.kind == _NORMAL), default=MAX_SCORE)
    scores = array("f")
    for text, score, kind in pieces:
        if kind == _USER_DEFINED:
            score = 0.1 * (len(text.encode()) - 1)
        scores.append(score if kind in (_NORMAL, _USER_DEFINED) else max(lowest, 0))
        if kind == _USER_DEFINED and score < lowest:
            raise UnsupportedError(f"the symbol {shown(text)} scores below every normal piece")
        if kind in (_NORMAL, _USER_DEFINED) and BYTE_TOKEN.fullmatch(text):
            raise UnsupportedError(f"the piece {shown(text)} is spelled as a byte, but is not one")
    tokens = tuple(None if kind in (_CONTROL, _UNUSED) else text for text, _, kind in pieces)
    return Unigram(tokens, tuple(scores), True, unk_id=unk_id, byte_fallback=byte_fallback)


def _bpe(
    pieces: Sequence[_Piece], merges: tuple[tuple[int, int], ...], unk_id: int, byte_fallback: bool
) -> Bpe:
    if len(pieces[unk_id].text) == 1:
        raise UnsupportedError("an unknown piece of one character is not supported")
    # No merge makes a control or unused piece, so only one character could be taken for one.
    tokens = (
        None if p.kind in (_CONTROL, _UNUSED) and len(p.text) == 1 else p.text for p in pieces
    )
    return Bpe(tuple(tokens), merges, fuse_unk=True, unk_id=unk_id, byte_fallback=byte_fallback)


def _merges(pieces: Sequence[_Piece]) -> tuple[tuple[int, int], ...]:
    """The library also joins characters that are no piece, and takes unused pieces apart again."""
    ids = {p.text: id for id, p in enumerate(pieces) if p.kind in (_NORMAL, _UNUSED)}
    symbols = {piece.text for piece in pieces if piece.kind == _USER_DEFINED}
    strays = sorted(set("".join(ids)) - ids.keys() - symbols)
    ids |= {character: id for id, character in enumerate(strays, len(pieces))}
    pieces = [*pieces, *(_Piece(character, 0, _UNUSED) for character in strays)]
    merges = merges_by_score(ids, [piece.score for piece in pieces])
    made: dict[str, float] = {}
    for pair in merges:
        left, right = (pieces[id] for id in pair)
        whole = pieces[ids[left.text + right.text]]
        made[whole.text] = whole.score
        for part in (whole, left, right):
            if part.kind == _UNUSED:
                what = "a character that is no piece" if len(part.text) == 1 else "an UNUSED piece"
                raise UnsupportedError(
                    f"merging {shown(left.text)} and {shown(right.text)} takes in "
                    f"{shown(part.text)}, {what}, which is not supported"
                )
    _check_ties(made)
    return merges


def _check_ties(scores: Mapping[str, float]) -> None:
    """Ranks can say "leftmost first" only of pieces that are all the runs of one character."""
    by_score, runs = defaultdict(list), defaultdict(list)
    for text, score in scores.items():
        by_score[score].append(text)
        if not text.strip(text[0]):
            runs[text[0]].append(text)
    for first, *others in by_score.values():
        if others and [first, *others] != runs[first[0]]:
            raise UnsupportedError(
                f"the pieces {shown(first)} and {shown(others[0])} have the same score, "
                "so no order of merges gives the library's ids"
            )
