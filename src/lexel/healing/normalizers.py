"""How much of a normalizer's result stays as it is when the text goes on."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from lexel import definition as steps
from lexel._support.regex import matches
from lexel.healing.open_matches import open_starts, settled_matches
from lexel.healing.prefixes import Prefixes, common_length
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Aligned, part
from lexel.pipeline.charsmap import charsmap_of
from lexel.pipeline.normalizers import CharacterMap, basic_normalizers, normalize

_USUAL_KEY = 16  # characters; a longer rest of the text is looked up only if these start a key


def settled_normalized(normalizers: Iterable[steps.Normalizer], aligned: Aligned) -> Aligned:
    """What the normalized form of any text that starts with `aligned` starts with."""
    for step in basic_normalizers(normalizers):
        result = normalize([step], aligned)
        aligned = part(result, slice(_settled_length(step, aligned[0], result[0])))
    return aligned


def _settled_length(step: steps.Normalizer | CharacterMap, text: str, result: str) -> int:
    match step:
        case steps.UnicodeForm(form):
            length = len(result.rstrip(_marks()))  # a later mark may be sorted in among these
            composes = form.endswith("C") and length and ord(result[length - 1]) in _composable()
            return length - bool(composes)
        case steps.Replace():
            spans, stop = settled_matches(step.regex, text, open_starts(step.regex, text))
            return stop + sum(len(step.content) - (end - start) for start, end in spans)
        case steps.Precompiled():
            last = max((start for start, _ in matches(unicode.grapheme_pattern(), text)), default=0)
            return len(normalize([step], (text[:last], ()))[0])
        case steps.SentencePieceNormalizer():
            if step.dummy_space == "suffix":
                step = replace(step, dummy_space="none")
            cuts = {len(text), *Prefixes(step.protected).unfinished(text), *_keys(step, text)}
            return common_length([normalize([step], (text[:cut], ()))[0] for cut in cuts])
    return len(result)  # even for Strip, since the text may end here


def _keys(step: steps.SentencePieceNormalizer, text: str) -> Iterable[int]:
    """The places from which the rest of `text` starts a key of the table."""
    starts_a_key = charsmap_of(step.charsmap).starts_a_key
    places = (at for at in range(len(text)) if starts_a_key(text[at : at + _USUAL_KEY]))
    return (at for at in places if starts_a_key(text[at:]))


@cache
def _marks() -> str:
    return "".join(map(chr, unicode.combining_classes()))


@cache
def _composable() -> set[int]:
    """The characters that a later one can change. One that is composed may be composed anew."""
    return unicode.joinable() | set(unicode.compositions().values())
