"""Cutting a text into chunks that each fit a number of tokens."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lexel.errors import InputError

Count = Callable[[str], int]

_PARAGRAPH = re.compile(r"\n[^\S\n]*\n(?:[^\S\n]*\n)*")
# A space stays with the word after it, as it does in the vocabulary.
_SENTENCE = re.compile(r"[.!?…؟।۔][\"'”’»)\]]*(?:\r?\n|(?=\s))|[。！？]+[」』”）]*(?:\r?\n)?")
_LINE = re.compile(r"\n")
_WORD = re.compile(r"\S(?=\s)|[，、；]")
# Markdown's headings, of both kinds, with the blank space that follows.
_HEADINGS = re.compile(
    r"(?:^ {0,3}(?:#{1,6}[ \t].*|\S.*\n {0,3}(?:={3,}|-{3,})[ \t\r]*$)(?:\s*\n)?)+[ \t]*",
    re.MULTILINE,
)
_LONGEST_HEADING = 400  # how far past a chunk's end to look for the line under one
_JOINER = "\u200d"
_LONGEST_CLUSTER = 32


@dataclass(frozen=True)
class Chunk:
    """A stretch of a text: `source[start:end]`, which encodes to `count` ids."""

    text: str
    start: int
    end: int
    count: int


def spans(text: str, count: Count, max_tokens: int, overlap: int) -> Iterator[tuple[int, int]]:
    """The start and end of each chunk."""
    overhead = count("")
    if max_tokens <= overhead:
        raise InputError(f"max_tokens must be above {overhead}, the ids that an empty text has")
    if overlap >= max_tokens - overhead:
        raise InputError(f"overlap must be below {max_tokens - overhead}, the room in a chunk")
    start = done = 0
    while done < len(text):
        end = _chunk_end(text, start, done, count, max_tokens)
        if end <= done and start < done:  # the overlap leaves no room for anything new
            start = done
            continue
        if end == start:
            needed = count(text[start])
            raise InputError(
                f"the character {text[start]!r} at index {start} takes {needed} ids, "
                f"more than max_tokens={max_tokens}"
            )
        yield start, end
        start = _overlap_start(text, start, end, count, overlap + overhead) if overlap else end
        done = end


def truncate(text: str, count: Count, max_tokens: int, side: str) -> str:
    if side not in ("left", "right"):
        raise InputError(f'side is "left" or "right", not {side!r:.40}')
    if max_tokens < (overhead := count("")):
        raise InputError(f"max_tokens must be {overhead} or more, the ids that an empty text has")

    def kept(size: int) -> str:
        return text[:size] if side == "right" else text[len(text) - size :]

    longest = _longest(lambda size: count(kept(size)), len(text), max_tokens)
    # A word that is cut short can take more tokens than all of it, so look a little further.
    further = min(len(text), longest + _LONGEST_CLUSTER)
    for size in range(further, max(0, longest - _LONGEST_CLUSTER), -1):
        cut = size if side == "right" else len(text) - size
        is_whole = size == len(text) or not _joins_previous(text, cut)
        if is_whole and count(kept(size)) <= max_tokens:
            return kept(size)
    return kept(longest if longest > _LONGEST_CLUSTER else 0)


def _chunk_end(text: str, start: int, done: int, count: Count, limit: int) -> int:
    """The best end after `done` for a chunk from `start`."""
    furthest = start + _longest(
        lambda size: count(text[start : start + size]), len(text) - start, limit
    )
    if furthest == len(text):
        return furthest
    headings = [
        found.span() for found in _HEADINGS.finditer(text, start, furthest + _LONGEST_HEADING)
    ]
    # To end at a paragraph, sentence or line, give up half of the chunk at most; for a word, any.
    half = max(done, (start + furthest) // 2)
    kinds = ((_PARAGRAPH, half), (_SENTENCE, half), (_LINE, half), (_WORD, done))
    # A heading goes with the start of its section, unless not even a word of that would fit.
    for avoided in (headings, []) if headings else ([],):
        for ends, earliest in kinds:
            matches = ends.finditer(text, max(done, earliest - 2), furthest + 1)
            for end in [match.end() for match in matches if match.end() <= furthest][:-4:-1]:
                moved = _before_heading(end, avoided)
                is_new = moved == end or text[done:moved].strip()
                if is_new and count(text[start:moved]) <= limit:  # less text can take more tokens
                    return moved
    for end in range(furthest, max(done, furthest - _LONGEST_CLUSTER), -1):
        if not _joins_previous(text, end) and count(text[start:end]) <= limit:
            return end
    return furthest


def _before_heading(end: int, headings: list[tuple[int, int]]) -> int:
    """`end` or, if a chunk that ended there would strand one of `headings`, the start of that."""
    index = bisect_left(headings, (end,)) - 1
    return headings[index][0] if index >= 0 and end <= headings[index][1] else end


def _overlap_start(text: str, start: int, end: int, count: Count, limit: int) -> int:
    earliest = end - _longest(lambda size: count(text[end - size : end]), end - start - 1, limit)
    for match in _WORD.finditer(text, earliest - 1, end):
        if match.end() < end and count(text[match.end() : end]) <= limit:
            return match.end()
    return earliest


def _longest(count: Callable[[int], int], most: int, limit: int) -> int:
    """A size up to `most` whose count is within `limit`, where the next size's is not."""
    fits, too_long = 0, min(most, 4 * limit or 4)
    while count(too_long) <= limit:
        if too_long == most:
            return most
        fits, too_long = too_long, min(most, too_long * 3 // 2)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        fits, too_long = (middle, too_long) if count(middle) <= limit else (fits, middle)
    return fits


def _joins_previous(text: str, index: int) -> bool:
    """Whether a reader sees this code point and the one before as one character."""
    before, after = text[index - 1], text[index]
    is_modifier = "\U0001f3fb" <= after <= "\U0001f3ff" or unicodedata.category(after)[0] == "M"
    return is_modifier or _JOINER in (before, after) or before + after == "\r\n"
