"""Stages 3 and 4: adding one range of tokens to a vocabulary.

Merges build the parts of words. The rest of the range is whole pieces, which `ignore_merges` looks
up directly. Those need no ids for the merges on the way, and never match inside a longer word.
"""

import re
from dataclasses import dataclass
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
_MOST_SAVED = 3  # tokens for each use; otherwise a long, rare name would outrank a common word
_START_OF_CHARACTER = re.compile(rb"[\xe0-\xf4][\x80-\xbf]{1,2}")


@dataclass(frozen=True)
class MorphemeRule:
    """A merge loses a word's count from its score if it joins two morphemes of that word."""

    cuts: Cuts
    words: Counts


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
    definition = _add_merges(definition, cutter, damped(counts, whole), size - whole, rule)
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
    return counts.with_counts(counts.counts * (ceiling / (counts.counts + ceiling)))


def _add_merges(
    definition: Definition, cutter: Cutter, gains: Counts, size: int, rule: MorphemeRule | None
) -> Definition:
    if not size:
        return definition
    tokens = [token or b"" for token in definition.token_bytes]
    known = set(tokens)
    merger = _merger(_piece_encoder(definition, cutter), gains, rule)
    merges: list[tuple[int, int]] = []
    while len(merges) < size and (pair := merger.best()):
        token = tokens[pair[0]] + tokens[pair[1]]
        if token not in known and _may_be_token(token, cutter):
            merger.merge(*pair, len(tokens))
            merges.append(pair)
            tokens.append(token)
            known.add(token)
    del merger  # it is large, so free it first
    return grown(definition, map(spell, tokens[definition.vocab_size :]), merges)


def _merger(encoder: Tokenizer, gains: Counts, rule: MorphemeRule | None) -> _trainer.Merger:
    symbols, ends = _encode(encoder, gains)
    if rule is None:
        return _trainer.Merger(symbols, ends, gains.counts, _MIN_SCORE)
    # The merger counts a negative weight only across a boundary, and a positive one elsewhere.
    more_symbols, more_ends = _encode(encoder, rule.words)
    sizes = np.array([len(token) for token in encoder.vocabulary()])
    for words, ids in ((gains, symbols), (rule.words, more_symbols)):
        starts = np.cumsum(sizes[ids]) - sizes[ids]
        ids[boundaries(words, rule.cuts)[starts]] |= _trainer.BOUNDARY
    return _trainer.Merger(
        np.concatenate([symbols, more_symbols]),
        np.concatenate([ends, more_ends + np.uint32(len(symbols))]),
        np.concatenate([gains.counts, -rule.words.counts]),
        _MIN_SCORE,
    )


def _add_whole_pieces(
    definition: Definition, cutter: Cutter, counts: Counts, size: int
) -> Definition:
    """Add the pieces that save the most tokens."""
    _, ends = _encode(_piece_encoder(definition, cutter), counts)
    savings = counts.counts * np.minimum(np.diff(ends, prepend=0) - 1.0, _MOST_SAVED)
    ranked = sorted(zip((-savings).tolist(), counts.pieces(), strict=True))
    useful = (piece for loss, piece in ranked if loss < 0 and _may_be_token(piece, cutter))
    return grown(definition, map(spell, islice(useful, size)))


def _may_be_token(token: bytes, cutter: Cutter) -> bool:
    """Whether `token` can be learned: it is one piece of text, or the start of one character."""
    try:
        text = token.decode()
    except UnicodeDecodeError as error:
        return error.start == 0 and _START_OF_CHARACTER.fullmatch(token) is not None
    has_digit = not text.isascii() and any(map(str.isdigit, text))
    return len(token) <= MAX_LEARNED_BYTES and not has_digit and cutter.is_piece(token)


def _piece_encoder(definition: Definition, cutter: Cutter) -> Tokenizer:
    """A tokenizer for texts that are one piece each."""
    # Splitting a piece again changes nothing, but only a known pattern runs in the fast kernel.
    pre_tokenizers = definition.rules.pre_tokenizers if cutter.is_native else (ByteLevel(),)
    encoder = from_definition(Definition(definition.model, Rules(pre_tokenizers=pre_tokenizers)))
    encoder.resize_cache(0)  # a cache would be no use, as no piece comes twice
    return encoder


def _encode(encoder: Tokenizer, counts: Counts) -> tuple[NDArray[np.uint32], Ends]:
    offsets = np.concatenate([[0], counts.ends], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(counts.data)]
    pieces = pa.Array.from_buffers(pa.large_binary(), len(counts.ends), buffers)
    batch = encoder.encode_batch(pieces, threads=1, add_special_tokens=False, dtype=np.uint32)
    return np.asarray(batch.ids, np.uint32), batch.row_offsets[1:].astype(np.uint32)
