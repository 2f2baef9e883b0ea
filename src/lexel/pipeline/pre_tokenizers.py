"""Pre-tokenizers: the steps that cut text into the pieces that no token crosses."""

from collections.abc import Iterable, Iterator, Sequence

from lexel import definition as steps
from lexel._support.regex import Budget, matches
from lexel.definition import Behavior, ByteLevel, Metaspace, PreTokenizer, Split
from lexel.models.model import Span
from lexel.pipeline import patterns, unicode
from lexel.pipeline.alignment import Aligned, part, prepend, spelled

# A Metaspace here does not split, and a ByteLevel only spells.
BasicStep = Split | Metaspace | ByteLevel


def basic_steps(pre_tokenizers: Sequence[PreTokenizer]) -> Iterator[BasicStep]:
    """The same work in three kinds of step, which Python and the kernel both run."""
    for position, pre_tokenizer in enumerate(pre_tokenizers, 1):
        match pre_tokenizer:
            case Metaspace(mark, prepend, split):
                yield Metaspace(mark, prepend, split=False)
                if split:
                    yield Split(mark, "MergedWithNext", is_regex=False)
            case ByteLevel(add_prefix_space, use_regex):
                if add_prefix_space:
                    yield Metaspace(" ", split=False)
                if use_regex:
                    yield Split(patterns.GPT2)
                if position < len(pre_tokenizers):  # or else no step has to see the spelling
                    yield ByteLevel()
            case _:
                yield _as_split(pre_tokenizer)


def pre_tokenize(
    basic: Iterable[BasicStep], segment: Aligned, budget: Budget | None = None
) -> Iterable[Aligned]:
    pieces: Iterable[Aligned] = [segment]
    for step in basic:
        match step:
            case Split():
                pieces = _cut(step, pieces, budget)
            case Metaspace():
                pieces = _mark_spaces(step, pieces)
            case ByteLevel():
                pieces = map(spelled, pieces)
    return pieces


def drops_spaces(pre_tokenizer: PreTokenizer) -> bool:
    kinds = steps.Whitespace | steps.WhitespaceSplit | steps.BertPreTokenizer
    return isinstance(pre_tokenizer, kinds) or pre_tokenizer == steps.CharDelimiterSplit(" ")


def _as_split(pre_tokenizer: PreTokenizer) -> Split:
    members = unicode.members
    match pre_tokenizer:
        case steps.Digits(individual):
            return Split(f"[{members('numeric')}]", "Isolated" if individual else "Contiguous")
        case steps.Punctuation(behavior):
            return Split(f"[{members('punctuation')}]", behavior)
        case steps.CharDelimiterSplit(delimiter):
            return Split(delimiter, "Removed", is_regex=False)
        case steps.WhitespaceSplit():
            kept = f"[^{members('whitespace')}]+"
        case steps.Whitespace():
            kept = f"[{members('word')}]+|[^{members('word', 'whitespace')}]+"
        case steps.BertPreTokenizer():
            kept = f"[^{members('whitespace', 'punctuation')}]+|[^{members('whitespace')}]"
        case steps.FixedLength(length):
            kept = rf"[\s\S]{{1,{length}}}"
        case steps.UnicodeScripts():  # the reference loses the spaces that a text starts with
            scripts = unicode.scripts()
            neutral = f"[^{''.join(scripts)}]"
            kept = "|".join(f"[{one}](?:[{one}]|{neutral})*" for one in scripts)
        case _:
            assert isinstance(pre_tokenizer, Split)
            return pre_tokenizer
    return Split(kept, "Removed", invert=True)


def _mark_spaces(metaspace: Metaspace, pieces: Iterable[Aligned]) -> Iterator[Aligned]:
    mark, scheme = metaspace.replacement, metaspace.prepend
    for text, origins in pieces:
        marked = text.replace(" ", mark), origins
        wanted = scheme == "always" or (scheme == "first" and origins[0] in (0, ~0))
        yield prepend(mark, marked) if wanted and not marked[0].startswith(mark) else marked


def _cut(split: Split, pieces: Iterable[Aligned], budget: Budget | None) -> Iterator[Aligned]:
    regex = split.regex
    for piece in pieces:
        found = matches(regex, piece[0], budget if split.is_regex else None)
        for start, end in grouped(parts_of(found, len(piece[0]), split.invert), split.behavior):
            if start < end:
                yield part(piece, slice(start, end))


def parts_of(found: Iterable[Span], length: int, invert: bool) -> Iterator[tuple[int, int, bool]]:
    """The matches and the gaps between them, each with whether it is a delimiter."""
    done = 0
    for start, end in found:
        if done < start:
            yield done, start, invert
        yield start, end, not invert
        done = end
    if done < length:
        yield done, length, invert


def grouped(parts: Iterable[tuple[int, int, bool]], behavior: Behavior) -> Iterator[Span]:
    if behavior == "Removed":
        yield from ((start, end) for start, end, is_delimiter in parts if not is_delimiter)
        return
    joins = JOINS[behavior]
    first, last, after_delimiter = 0, 0, False
    for start, end, is_delimiter in parts:
        if (after_delimiter, is_delimiter) not in joins:
            yield first, last
            first = start
        last, after_delimiter = end, is_delimiter
    yield first, last


# The neighbours that stay together, by whether each is a delimiter.
JOINS: dict[Behavior, set[tuple[bool, bool]]] = {
    "Isolated": set(),
    "Removed": set(),
    "MergedWithPrevious": {(False, True)},
    "MergedWithNext": {(True, False)},
    "Contiguous": {(False, False), (True, True)},
}
