"""Counts of words that were gathered elsewhere, in place of a corpus."""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from lexel import _trainer
from lexel._support.files import parse_json, read_text
from lexel._support.text_decoding import to_utf8
from lexel.errors import FormatError, InputError
from lexel.train.counts import UNBOUNDED, Counts, Cutter, Tally
from lexel.train.weights import UNIT

_MAX_FILE_BYTES = 1 << 30
_MAX_TEXT_BYTES = 2**62 // UNIT  # of the text that the counts stand for, so that no score overflows
# Only a tab can follow a word that has spaces in it or after it.
_LINE = re.compile(r"(?:([^\t]+)\t|( ?\S+) +)([0-9]{1,30})\s*")


def read_word_counts(paths: Iterable[Path]) -> dict[str, int]:
    """The sum of some files, each a JSON object or lines of a word, a tab and its count."""
    counts: Counter[str] = Counter()
    for path in paths:
        for word, count in _entries(path):
            counts[word] += count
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


def _entries(path: Path) -> Iterator[tuple[str, int]]:
    text = read_text(path, _MAX_FILE_BYTES)
    if path.suffix.lower() == ".json":
        found = parse_json(text, path)
        if not isinstance(found, dict) or any(type(n) is not int or n < 0 for n in found.values()):
            raise FormatError('not an object of words and counts: {"the": 5}', place=str(path))
        yield from found.items()
        return
    for number, line in enumerate(text.split("\n"), 1):
        if entry := _LINE.fullmatch(line):
            yield entry[1] or entry[2], int(entry[3])
        elif line.strip():
            raise FormatError("not a word, a tab and its count", place=f"{path} line {number}")
