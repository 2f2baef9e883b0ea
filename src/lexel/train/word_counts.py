"""Counts of words that were gathered elsewhere, in place of a corpus."""

import operator
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal

import numpy as np

from lexel import _trainer
from lexel._support.files import parse_json
from lexel._support.text_decoding import decode_text, to_utf8
from lexel.corpus.read.compression import unpacked
from lexel.corpus.read.gaps import Gaps
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.corpus.read.source import kind_by_name
from lexel.errors import FormatError, InputError
from lexel.train.counts import UNBOUNDED, Counts, Cutter, Tally
from lexel.train.weights import UNIT

_MAX_FILE_BYTES = 1 << 30
_MAX_TEXT_BYTES = 2**62 // UNIT  # of the text that the counts stand for, so that no score overflows
# Only a tab can follow a word that has spaces in it or after it.
_LINE = re.compile(r"(?:([^\t]+)\t|( ?\S+) +)(\S+)\s*")
# As a spreadsheet may write a whole number. In 1.000, the point may mark thousands.
_NUMBER = re.compile(r"[0-9]{1,30}(?:\.0|(?:\.[0-9]{1,20})?[eE]\+?[0-9]{1,2})?")
_HEADER = re.compile(r"\W*\w+\W+(?:counts?|freq(?:uency)?|n)\W*", re.IGNORECASE)


def read_word_counts(inputs: Inputs) -> dict[str, int]:
    """The sum of some files, each a JSON object or lines of a word, a tab and its count."""
    counts: Counter[str] = Counter()
    gaps = Gaps()
    for source in find_sources(inputs, read_as="text"):
        word = None
        for word, count in _entries(source):
            counts[word] += count
        if word is None:
            gaps.files.append(source.name)
    gaps.report()
    return counts


def tally_of(cutter: Cutter, counts: Mapping[str, int]) -> Tally:
    """Each word is cut into pieces as any text is, so " the" and "the" are two words."""
    counter, size = _trainer.Counter(UNBOUNDED), 0
    for word, given in counts.items():
        if not isinstance(word, str) or not hasattr(given, "__index__"):
            raise TypeError(f"word counts map a str to an int, not {word!r:.60} to {given!r:.60}")
        if (count := operator.index(given)) < 0:
            raise InputError(f"the count of {word!r:.60} is negative")
        data, ends = cutter.cut(to_utf8(word))
        if (size := size + count * max(len(data), 1)) > _MAX_TEXT_BYTES:
            raise InputError(f"the word counts stand for more than {_MAX_TEXT_BYTES:,} bytes")
        counter.add(data, ends, np.full(len(ends), count, np.int64))
    if not (tally := Tally([Counts(*counter.pieces())], [])).size:
        raise InputError("the word counts have no word to train on")
    return tally


def _entries(source: Source) -> Iterator[tuple[str, int]]:
    name, data = source.name, bytearray()
    with unpacked(source) as (content, _):
        while block := content.read(1 << 20):
            data += block
            if len(data) > _MAX_FILE_BYTES:
                raise FormatError(f"larger than the limit of {_MAX_FILE_BYTES:,} bytes", place=name)
    text = decode_text(bytes(data), name)
    if kind_by_name(source.path) == "jsonl":
        if not isinstance(found := parse_json(text, name), dict):
            raise FormatError('not an object of words and counts: {"the": 5}', place=name)
        yield from ((word, _count(word, str(count), name)) for word, count in found.items())
        return
    for number, line in enumerate(text.split("\n" if "\n" in text else "\r"), 1):
        if not line.strip() or (number == 1 and _HEADER.fullmatch(line)):
            continue
        if not (entry := _LINE.fullmatch(line)):
            cause = f"not a word, a tab and its count: {line!r:.60}"
            raise FormatError(cause, place=f"{name} line {number}")
        word, count = entry[1] or entry[2], entry[3]
        if count[0] == count[-1] == word[0] == word[-1] == '"':  # every cell is quoted
            word, count = word[1:-1].replace('""', '"'), count[1:-1]
        yield word, _count(word, count, f"{name} line {number}")


def _count(word: str, written: str, place: str) -> int:
    if not _NUMBER.fullmatch(written) or (number := Decimal(written)) != int(number):
        cause = f"the count of {word!r:.60} is {written!r:.40}, not a whole number such as 1500"
        raise FormatError(cause, place=place)
    return int(number)
