"""Pre-tokenizers: the steps that cut text into the pieces that no token crosses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from lexel import definition as steps
from lexel.definition import Behavior, PreTokenizer
from lexel.models.spelling import as_bytes, spell
from lexel.pipeline import patterns, unicode
from lexel.pipeline.alignment import Aligned, Span, prepend
from lexel.pipeline.regex import Finder, finder, python_finder

Step = Callable[[Iterable[Aligned]], Iterator[Aligned]]


def steps_of(pre_tokenizers: Sequence[PreTokenizer]) -> list[Step]:
    """The steps in order. A ByteLevel spells its pieces only if another step has to see that."""
    found: list[Step] = []
    for position, pre_tokenizer in enumerate(pre_tokenizers, 1):
        match pre_tokenizer:
            case steps.Split(pattern, behavior, invert, is_regex):
                found.append(partial(_cut, finder(pattern, is_regex), behavior, invert))
            case steps.Digits(individual):
                behavior = "Isolated" if individual else "Contiguous"
                found.append(partial(_cut, _one_of("numeric"), behavior, False))
            case steps.Punctuation(behavior):
                found.append(partial(_cut, _one_of("punctuation"), behavior, False))
            case steps.Metaspace(mark, _, split):
                found.append(partial(_mark_spaces, pre_tokenizer))
                if split:
                    found.append(partial(_cut, finder(mark, False), "MergedWithNext", False))
            case steps.ByteLevel(add_prefix_space, use_regex):
                if add_prefix_space:
                    found.append(_prefix_spaces)
                if use_regex:
                    found.append(partial(_cut, finder(patterns.GPT2), "Isolated", False))
                if position < len(pre_tokenizers):
                    found.append(partial(map, spelled))
    return found


def spelled(aligned: Aligned) -> Aligned:
    text, origins = aligned
    if origins and not text.isascii():
        origins = [origin for c, origin in zip(text, origins, strict=True) for _ in as_bytes(c)]
    return spell(as_bytes(text)), origins


@cache
def _one_of(name: unicode.CharacterSet) -> Finder:
    return python_finder(unicode.character_class(unicode.characters(name)))


def _prefix_spaces(pieces: Iterable[Aligned]) -> Iterator[Aligned]:
    return (piece if piece[0].startswith(" ") else prepend(" ", piece) for piece in pieces)


def _mark_spaces(metaspace: steps.Metaspace, pieces: Iterable[Aligned]) -> Iterator[Aligned]:
    mark, scheme = metaspace.replacement, metaspace.prepend
    for text, origins in pieces:
        marked = text.replace(" ", mark), origins
        wanted = scheme == "always" or (scheme == "first" and origins[0] == 0)
        yield prepend(mark, marked) if wanted and not marked[0].startswith(mark) else marked


def _cut(
    find: Finder, behavior: Behavior, invert: bool, pieces: Iterable[Aligned]
) -> Iterator[Aligned]:
    for text, origins in pieces:
        for start, end in _grouped(_parts(find(text), len(text), invert), behavior):
            if start < end:
                yield text[start:end], origins[start:end]


def _parts(matches: Iterable[Span], length: int, invert: bool) -> Iterator[tuple[int, int, bool]]:
    """The matches and the gaps between them, each with whether it is a delimiter."""
    done = 0
    for start, end in matches:
        if done < start:
            yield done, start, invert
        yield start, end, not invert
        done = end
    if done < length:
        yield done, length, invert


def _grouped(parts: Iterable[tuple[int, int, bool]], behavior: Behavior) -> Iterator[Span]:
    if behavior == "Removed":
        yield from ((start, end) for start, end, is_delimiter in parts if not is_delimiter)
        return
    joins = _JOINS[behavior]
    first, last, after_delimiter = 0, 0, False
    for start, end, is_delimiter in parts:
        if (after_delimiter, is_delimiter) not in joins:
            yield first, last
            first = start
        last, after_delimiter = end, is_delimiter
    yield first, last


# The neighbours that stay together, by whether each is a delimiter.
_JOINS = {
    "Isolated": set(),
    "MergedWithPrevious": {(False, True)},
    "MergedWithNext": {(True, False)},
    "Contiguous": {(False, False), (True, True)},
}
