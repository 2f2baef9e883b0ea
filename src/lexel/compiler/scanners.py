"""Scanners: hand-written loops that split text as a published pattern does, only faster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from lexel.definition import Definition, Digits, Split
from lexel.models.spelling import spell, unspell
from lexel.pipeline import patterns
from lexel.pipeline.pre_tokenizers import BasicStep, basic_steps

MAX_SHORT_WORD = 13  # bytes; the kernel matches phrases of pieces that fit its table


class Style(IntEnum):
    """A family of patterns, for which the kernel has a scanner."""

    NONE = 0
    GPT2 = 1
    LLAMA = 2
    CASED = 3
    SENTENCEPIECE = 4  # no pattern: BPE's text is cut between bytes that no token spans


@dataclass(frozen=True)
class Scanner:
    """See `Options` in native/tables/tables.hpp."""

    style: Style = Style.NONE
    digit_group: int = 0
    integers: bool = False
    contractions: bool = False
    whole_trailing_space: bool = False
    marks_are_letters: bool = False
    splits_at_spaces: bool = False
    phrases: tuple[tuple[int, tuple[int, ...]], ...] = ()  # an id, and the ids of its pieces
    phrase_texts: Mapping[int, str] = field(default_factory=dict, compare=False)  # by id


_PATTERNS = {
    patterns.GPT2: Scanner(Style.GPT2),
    patterns.LLAMA3: Scanner(Style.LLAMA, digit_group=3),
    patterns.CL100K: Scanner(Style.LLAMA, digit_group=3, whole_trailing_space=True),
    patterns.QWEN2: Scanner(Style.LLAMA, digit_group=1),
    patterns.QWEN35: Scanner(Style.LLAMA, digit_group=1, marks_are_letters=True),
    patterns.O200K: Scanner(Style.CASED, digit_group=3, contractions=True),
    patterns.TEKKEN: Scanner(Style.CASED, digit_group=1),
    patterns.INTEGERS: Scanner(Style.LLAMA, digit_group=4, integers=True),
}


def scanner_for(splits: Sequence[BasicStep], definition: Definition) -> Scanner | None:
    """The scanner that does the work of these steps, if there is one."""
    match splits:
        case [
            Split(pattern, "Isolated", _, is_regex=True)
            # The known patterns match all text, so to keep only their matches is to keep it all.
            | Split(pattern, "Removed", invert=True, is_regex=True)
        ]:
            return _PATTERNS.get(pattern) or _phrase_scanner(pattern, definition)
    if list(splits) == [*basic_steps([Digits(individual=True)]), Split(patterns.GPT2)]:
        return Scanner(Style.GPT2, digit_group=1)
    return None


def _phrase_scanner(pattern: str, definition: Definition) -> Scanner | None:
    model, added = definition.model, definition.rules.added_ids
    takes_words = definition.rules.byte_level and model.takes_whole_words
    if not takes_words or not pattern.endswith("|" + patterns.INTEGERS):
        return None
    texts = (((unspell(token) or b"").decode("latin-1"), id) for token, id in model.ids.items())
    ids = {text: id for text, id in texts if id not in added and patterns.is_phrase(text)}
    if patterns.with_phrases(ids) != pattern:
        return None
    phrases = []
    for text, id in ids.items():
        pieces = [spell(piece.encode()) for piece in patterns.phrase_pieces(text)]
        if not all(piece in model.ids and len(piece) <= MAX_SHORT_WORD for piece in pieces):
            return None
        phrases.append((id, tuple(model.ids[piece] for piece in pieces)))
    by_id = {id: text for text, id in ids.items()}
    return replace(_PATTERNS[patterns.INTEGERS], phrases=tuple(phrases), phrase_texts=by_id)
