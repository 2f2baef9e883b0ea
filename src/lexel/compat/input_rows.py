"""Texts and pairs of texts as rows of model input: cut, given special tokens, and padded."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple

from lexel.definition import PostProcessor
from lexel.errors import InputError
from lexel.models.model import Span
from lexel.models.unigram import Unigram
from lexel.tokenizer import Tokenizer, from_definition, runtime_of

Side = Literal["left", "right"]
Words = Sequence[str]  # a text that is not split into words is its only word
Sample = Sequence[Words]  # one text or two


class Padding(NamedTuple):
    id: int
    length: int | None  # None for that of the longest row
    multiple: int | None
    side: Side
    type_id: int = 0

    def width(self, longest: int) -> int:
        length = longest if self.length is None else self.length
        return length + -length % (self.multiple or 1)


class Truncation(NamedTuple):
    strategy: str
    length: int
    stride: int
    side: Side


class Request(NamedTuple):
    """The options of one call, checked."""

    tokenizer: Tokenizer
    post_processor: PostProcessor
    add_special_tokens: bool
    truncation: Truncation | None
    padding: Padding | None
    split_into_words: bool
    overflow: bool
    columns: list[str]
    tensors: str | None

    def layout(self, text_count: int) -> Sequence[tuple[int | str, int]]:
        """The parts of a row, each with its type id. "A" and "B" stand for the texts."""
        around = self.post_processor
        single: list[int | str] = [*around.prefix, "A", *around.suffix]
        layout = around.pair if text_count == 2 else [(item, 0) for item in single]
        return [part for part in layout if self.add_special_tokens or isinstance(part[0], str)]


@dataclass
class Text:
    """The tokens of one text. What few callers ask for is worked out when they do."""

    request: Request
    words: Words
    ids: list[int]
    edges: list[int]  # where each word's ids start among those of the batch, and the last one's end

    @cached_property
    def spans(self) -> list[Span]:
        found: list[Span] = []
        for word in self.words:
            found += self.request.tokenizer.encode_with_offsets(word, add_special_tokens=False)[1]
        return found

    @cached_property
    def word_ids(self) -> list[int]:
        if not self.request.split_into_words:
            return runtime_of(self.request.tokenizer).words(self.words[0])
        return [word for word, edges in enumerate(pairwise(self.edges)) for _ in range(*edges)]

    @cached_property
    def as_found(self) -> dict[int, str]:
        """By index, the tokens that the reference shows as the text that they took.

        Those are the added ones, with the spaces that they swallow, and Unigram's unknown one.
        """
        runtime = runtime_of(self.request.tokenizer)
        model, found = runtime.definition.model, {}
        for word, edge in zip(self.words, self.edges, strict=False):
            pieces = list(runtime.pipeline.aligned_pieces(word, False))
            at = edge - self.edges[0]
            for number, count in Counter(runtime.words(word)).items():
                token, piece = pieces[number]
                ids = self.ids[at : at + count]
                if token:
                    found[at] = piece[0]
                elif isinstance(model, Unigram) and model.unk_id in ids:
                    spelled = runtime.pipeline.word_of(piece)[0]
                    data, spans = spelled.encode(), model.spans(spelled, ids)
                    unknown = (n for n, id in enumerate(ids) if id == model.unk_id)
                    found |= {at + n: data[slice(*spans[n])].decode() for n in unknown}
                at += count
        return found

    def spans_in(self, window: range) -> list[Span]:
        spans = self.spans[window.start : window.stop]
        post_processor = self.request.post_processor
        keeps_prefix = post_processor.trim_offsets and post_processor.trim_keeps_prefix_space
        if keeps_prefix and spans and spans[0][0]:
            # The reference trims after it cuts, and takes a window's first space for a prefix.
            token = self.request.tokenizer.id_to_token(self.ids[window.start]) or b""
            is_trimmed = self._word_at(window.start)[spans[0][0] - 1] == " "
            if token.startswith(b" ") and not token.startswith(b"  ") and is_trimmed:
                spans[0] = (spans[0][0] - 1, spans[0][1] - (token == b" "))
        return spans

    def _word_at(self, index: int) -> str:
        return self.words[self.word_ids[index] if self.request.split_into_words else 0]


class Part(NamedTuple):
    """A stretch of a row: a window on a text, or special tokens, or padding."""

    ids: list[int]
    type_id: int = 0
    text: Text | None = None
    sequence: int | None = None
    window: range = range(0)
    is_padding: bool = False


@dataclass(frozen=True)
class Row:
    """One row of model input, with the columns of the reference's `Encoding`."""

    parts: Sequence[Part]
    sample: int

    def __len__(self) -> int:
        return sum(len(part.ids) for part in self.parts)

    @property
    def ids(self) -> list[int]:
        return list(chain.from_iterable(part.ids for part in self.parts))

    @property
    def type_ids(self) -> list[int]:
        return self._spread([part.type_id for part in self.parts])

    @property
    def attention_mask(self) -> list[int]:
        return self._spread([int(not part.is_padding) for part in self.parts])

    @property
    def special_tokens_mask(self) -> list[int]:
        return self._spread([int(part.text is None) for part in self.parts])

    @property
    def sequence_ids(self) -> list[int | None]:
        return [part.sequence for part in self.parts for _ in part.ids]

    @cached_property
    def offsets(self) -> list[Span]:
        found: list[Span] = []
        for part in self.parts:
            found += part.text.spans_in(part.window) if part.text else [(0, 0)] * len(part.ids)
        return found

    @property
    def word_ids(self) -> list[int | None]:
        found: list[int | None] = []
        for ids, _, text, _, window, _ in self.parts:
            found += text.word_ids[window.start : window.stop] if text else [None] * len(ids)
        return found

    def tokens(self, tokenizer: Tokenizer) -> list[str]:
        """As `tokenizer.json` spells them, or as the reference shows those that vary."""
        spellings, varying = _spellings(tokenizer)
        tokens = [spellings[id] or "" for id in self.ids]
        at = 0
        for part in self.parts:
            if part.text and not varying.isdisjoint(part.ids):
                for place, index in enumerate(part.window, at):
                    tokens[place] = part.text.as_found.get(index, tokens[place])
            at += len(part.ids)
        return tokens

    def _spread(self, values: list[int]) -> list[int]:
        found: list[int] = []
        for part, value in zip(self.parts, values, strict=True):
            found += [value] * len(part.ids)
        return found


@lru_cache(maxsize=4)
def _spellings(tokenizer: Tokenizer) -> tuple[Sequence[str | None], set[int | None]]:
    """Each id's token, and the ids that can be shown as something else."""
    definition = runtime_of(tokenizer).definition
    varying = {t.id for t in definition.rules.added if t.lstrip or t.rstrip or t.normalized}
    return definition.spellings, {definition.model.unk_id, *varying}


class _TextTypeError(InputError, TypeError):
    """transformers raises either, depending on where in a batch the fault is."""


def wrong_text(item: Any) -> Exception:
    return _TextTypeError(
        "text must be a str, a list of str or a list of pairs (with is_split_into_words, "
        f"lists of words in place of each str), not {repr(item)[:60]}"
    )


@lru_cache(maxsize=4)
def without_specials(tokenizer: Tokenizer) -> Tokenizer:
    """A tokenizer that reads special tokens as text. `plain=True` would do so for all tags."""
    definition = runtime_of(tokenizer).definition
    # Each keeps its id, which the post-processor may need, under a text that no input holds.
    added = tuple(
        replace(token, content=f"\0{os.urandom(16).hex()}") if token.special else token
        for token in definition.rules.added
    )
    return from_definition(replace(definition, rules=replace(definition.rules, added=added)))


def rows_of(request: Request, items: Sequence[Any]) -> list[Row]:
    """Each item is a text or a pair of them. A text is a list if it is split into words."""
    samples = [_sample(item, request.split_into_words) for item in items]
    words = [word for sample in samples for text in sample for word in text]
    if len(words) == 1:  # spares a short call the fixed cost of arrays
        ids = request.tokenizer.encode(words[0], add_special_tokens=False)
        edges = [0, len(ids)]
    else:
        batch = request.tokenizer.encode_batch(words, add_special_tokens=False)
        ids, edges = batch.ids.tolist(), batch.row_offsets.tolist()
    first = 0
    rows = []
    for number, sample in enumerate(samples):
        texts = []
        for text in sample:
            own = edges[first : first + len(text) + 1]
            texts.append(Text(request, text, ids[own[0] : own[-1]], own))
            first += len(text)
        rows += [Row(parts, number) for parts in _layouts(request, texts)]
    if request.padding is None:
        return rows
    width = request.padding.width(max(map(len, rows), default=0))
    return [_padded(row, request.padding, width) for row in rows]


def room_for_text(truncation: Truncation, special_count: int) -> int:
    room = truncation.length - special_count
    if room < truncation.stride:
        raise InputError(
            f"max_length={truncation.length} cannot hold {special_count} special tokens "
            f"and a stride of {truncation.stride}"
        )
    return room


def _sample(item: Any, split_into_words: bool) -> Sample:
    is_list = isinstance(item, list | tuple)
    is_pair = is_list and len(item) == 2 and isinstance(item[0], str) != split_into_words
    texts = [text if split_into_words else [text] for text in (item if is_pair else [item])]
    for words in texts:
        if not isinstance(words, list | tuple) or not all(isinstance(w, str) for w in words):
            raise wrong_text(item)
    return [list(words) for words in texts]


def _layouts(request: Request, texts: list[Text]) -> Iterator[list[Part]]:
    """The parts of each row."""
    layout = request.layout(len(texts))
    for windows in _choices(request, [len(text.ids) for text in texts], len(layout) - len(texts)):
        parts = []
        for item, type_id in layout:
            if isinstance(item, int):
                parts.append(Part([item], type_id))
            else:
                n = "AB".index(item)
                text, window = texts[n], windows[n]
                parts.append(Part(text.ids[window.start : window.stop], type_id, text, n, window))
        yield parts


def _choices(request: Request, lengths: list[int], special_count: int) -> list[tuple[range, ...]]:
    """The window of each text in each row, in the reference's order."""
    truncation = request.truncation
    if truncation is None:
        return [tuple(map(range, lengths))]
    kept = kept_lengths(lengths, room_for_text(truncation, special_count), truncation.strategy)
    windows = [_windows(n, keep, truncation) for n, keep in zip(lengths, kept, strict=True)]
    first = tuple(map(next, windows))
    if not request.overflow:
        return [first]
    if len(lengths) == 1:
        return [first, *zip(windows[0])]
    more_a, more_b = map(list, windows)
    later = [(a, b) for a in more_a for b in (first[1], *more_b)]
    return [first, *later, *((first[0], b) for b in more_b)]


def kept_lengths(lengths: Sequence[int], room: int, strategy: str) -> list[int]:
    excess = sum(lengths) - room
    if excess <= 0 or room == 0:
        return [min(length, room) for length in lengths]
    if strategy == "longest_first":
        if len(lengths) == 1:
            return [room]
        shorter = min(*lengths, room // 2)
        return [shorter, room - shorter] if lengths[0] <= lengths[1] else [room - shorter, shorter]
    cut = int(strategy == "only_second")
    if cut == len(lengths):
        raise InputError('truncation="only_second" needs a second text')
    if lengths[cut] <= excess:
        raise InputError(f"truncation={strategy!r}: that text is too short to lose {excess} tokens")
    return [length - excess * (n == cut) for n, length in enumerate(lengths)]


def _windows(length: int, keep: int, truncation: Truncation) -> Iterator[range]:
    """The tokens that are kept, and then each window of those that overflow."""
    if keep >= length or keep == 0:
        yield range(min(keep, length))
        if keep < length:
            yield range(length)
        return
    if truncation.stride >= keep:
        raise InputError(f"stride={truncation.stride} must be below the {keep} tokens of a window")
    for start in range(0, length - truncation.stride, keep - truncation.stride):
        stop = min(start + keep, length)
        if truncation.side == "left":
            start, stop = length - stop, length - start
        yield range(start, stop)


def _padded(row: Row, padding: Padding, width: int) -> Row:
    filler = Part([padding.id] * (width - len(row)), padding.type_id, is_padding=True)
    parts = [*row.parts, filler] if padding.side == "right" else [filler, *row.parts]
    return Row(parts, row.sample)
