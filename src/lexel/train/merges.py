"""Stages 3 and 4: adding one range of tokens to a vocabulary.

Merges build the parts of words. The rest of the range is whole pieces, which `ignore_merges` looks
up directly. Those need no ids for the merges on the way, and never match inside a longer word.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexel import _trainer
from lexel.definition import ByteLevel, Definition, Rules
from lexel.models.spelling import spell
from lexel.tokenizer import Tokenizer, from_definition
from lexel.train.counts import Counts, Cutter, Ends
from lexel.train.id_layout import grown
from lexel.train.morphs import Cuts, boundaries
from lexel.train.weights import UNIT

MAX_LEARNED_BYTES = 64
_MIN_SCORE = UNIT * 5 // 4  # a pair that was seen once is noise
MOST_SAVED = 3  # tokens for each use; otherwise a long, rare name would outrank a common word
_BYTES = tuple(bytes([byte]) for byte in range(256))
_START_OF_CHARACTER = re.compile(rb"[\xe0-\xf4][\x80-\xbf]{1,2}")


@dataclass(frozen=True)
class MorphemeRule:
    """A merge loses a word's count from its score if it joins two morphemes of that word."""

    words: Counts
    word_marks: NDArray[np.bool_]  # for each byte of `words`, whether a boundary lies before it
    piece_marks: NDArray[np.bool_]  # the same for the pieces that the merges are to shorten

    @classmethod
    def of(cls, cuts: Cuts, words: Counts, pieces: Counts) -> "MorphemeRule":
        return cls(words, boundaries(words, cuts), boundaries(pieces, cuts))


def add_range(
    definition: Definition,
    cutter: Cutter,
    counts: Counts,
    size: int,
    whole: int,
    rule: MorphemeRule | None = None,
) -> Definition:
    """Add up to `size` tokens for `counts`; `whole` or more of them are whole pieces."""
    goal = definition.vocab_size + size
    definition = add_merges(definition, cutter, damped(counts, whole), size - whole, rule)
    if definition.model.takes_whole_words and definition.vocab_size < goal:
        return _add_whole_pieces(definition, cutter, counts, goal - definition.vocab_size)
    return definition


def damped(counts: Counts, whole: int) -> Counts:
    """`counts` with the high ones flattened, as the `whole` commonest pieces are tokens anyway.

    The merges then serve the rare and unseen words, which are the ones that need them.
    """
    if not whole or not len(counts.counts):
        return counts
    last_whole = np.sort(counts.counts)[-min(whole, len(counts.counts))]
    ceiling = max(int(last_whole) / 5, 10 * UNIT)
    return counts.with_counts(under_ceiling(counts.counts, ceiling))


def under_ceiling(weights: NDArray[np.number], ceiling: float) -> NDArray[np.float64]:
    """Low weights stay nearly as they are, and high ones come near `ceiling`."""
    return np.asarray(weights * (ceiling / (weights + ceiling)))


def add_merges(
    definition: Definition,
    cutter: Cutter,
    gains: Counts,
    size: int,
    rule: MorphemeRule | None = None,
    min_score: int = _MIN_SCORE,
    allows: Callable[[bytes], bool] | None = None,
) -> Definition:
    """Add up to `size` merges. `allows` says what may be a token, in place of `may_be_token`."""
    goal, allows = definition.vocab_size + size, allows or partial(may_be_token, cutter=cutter)
    # Rare pairs take most of the time and the memory, so they are left out until they are needed.
    floors = [floor for floor in (_likely_floor(gains, size), _MIN_SCORE) if floor > min_score]
    for floor in sorted({min_score, *(floors if rule is None else ())}, reverse=True):
        if (room := goal - definition.vocab_size) > 0:
            merger = _merger(definition, cutter, gains, rule, floor)
            tokens, merges = _best_merges(definition, merger, room, allows)
            del merger  # it is large, so free it first
            definition = grown(definition, map(spell, tokens), merges)
    return definition


def _likely_floor(gains: Counts, size: int) -> int:
    """A merge finishes one piece at most, so one of the `size` commonest is left for the last."""
    return int(np.partition(gains.counts, -size)[-size]) if 0 < size <= len(gains.counts) else 0


def _best_merges(
    definition: Definition, merger: _trainer.Merger, size: int, allows: Callable[[bytes], bool]
) -> tuple[list[bytes], list[tuple[int, int]]]:
    tokens = [token or b"" for token in definition.token_bytes]
    known = set(tokens)
    merges: list[tuple[int, int]] = []
    while len(merges) < size and (pair := merger.best()):
        token = tokens[pair[0]] + tokens[pair[1]]
        if token not in known and allows(token):
            merger.merge(*pair, len(tokens))
            merges.append(pair)
            tokens.append(token)
            known.add(token)
    return tokens[definition.vocab_size :], merges


def _merger(
    definition: Definition, cutter: Cutter, gains: Counts, rule: MorphemeRule | None, min_score: int
) -> _trainer.Merger:
    if rule is None and definition.token_bytes == _BYTES:
        symbols = np.frombuffer(gains.data, np.uint8).astype(np.uint32)
        return _trainer.Merger(symbols, gains.ends, gains.counts, min_score)
    encoder = piece_encoder(definition, cutter)
    symbols, ends = encoded(encoder, gains)
    if rule is None:
        return _trainer.Merger(symbols, ends, gains.counts, min_score)
    # The merger counts a negative weight only across a boundary, and a positive one elsewhere.
    more_symbols, more_ends = encoded(encoder, rule.words)
    sizes = np.array([len(token) for token in encoder.vocabulary()])
    for marks, ids in ((rule.piece_marks, symbols), (rule.word_marks, more_symbols)):
        starts = np.cumsum(sizes[ids]) - sizes[ids]
        ids[marks[starts]] |= _trainer.BOUNDARY
    return _trainer.Merger(
        np.concatenate([symbols, more_symbols]),
        np.concatenate([ends, more_ends + np.uint32(len(symbols))]),
        np.concatenate([gains.counts, -rule.words.counts]),
        min_score,
    )


def _add_whole_pieces(
    definition: Definition, cutter: Cutter, counts: Counts, size: int
) -> Definition:
    """Add the pieces that save the most tokens."""
    _, ends = encoded(piece_encoder(definition, cutter), counts)
    savings = counts.counts * np.minimum(np.diff(ends, prepend=0) - 1.0, MOST_SAVED)
    ranked = sorted(zip((-savings).tolist(), counts.pieces(), strict=True))
    useful = (piece for loss, piece in ranked if loss < 0 and may_be_token(piece, cutter))
    return grown(definition, map(spell, islice(useful, size)))


def may_be_token(token: bytes, cutter: Cutter) -> bool:
    """Whether `token` can be learned: it is one piece of text, or the start of one character."""
    try:
        text = token.decode()
    except UnicodeDecodeError as error:
        return error.start == 0 and _START_OF_CHARACTER.fullmatch(token) is not None
    has_digit = not text.isascii() and any(map(str.isdigit, text))
    return len(token) <= MAX_LEARNED_BYTES and not has_digit and cutter.is_piece(token)


def piece_encoder(definition: Definition, cutter: Cutter) -> Tokenizer:
    """A tokenizer for texts that are one piece each."""
    # Splitting a piece again changes nothing, but only a known pattern runs in the fast kernel.
    pre_tokenizers = definition.rules.pre_tokenizers if cutter.is_native else (ByteLevel(),)
    encoder = from_definition(Definition(definition.model, Rules(pre_tokenizers=pre_tokenizers)))
    encoder.resize_cache(0)  # a cache would be no use, as no piece comes twice
    return encoder


def encoded(encoder: Tokenizer, counts: Counts) -> tuple[NDArray[np.uint32], Ends]:
    offsets = np.concatenate([[0], counts.ends], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(counts.data)]
    pieces = pa.Array.from_buffers(pa.large_binary(), len(counts.ends), buffers)
    batch = encoder.encode_batch(pieces, threads=1, add_special_tokens=False, dtype=np.uint32)
    return np.asarray(batch.ids, np.uint32), batch.row_offsets[1:].astype(np.uint32)
