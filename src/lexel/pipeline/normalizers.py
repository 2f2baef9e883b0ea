"""Normalizers: the steps that rewrite text."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from lexel import definition as steps
from lexel._support.regex import Budget, matches
from lexel.errors import UnsupportedError
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Aligned, just_before, prepend, spelled
from lexel.pipeline.charsmap import as_sentencepiece, by_graphemes, charsmap_of


@dataclass(frozen=True)
class CharacterMap:
    """A step that replaces each character by itself, whatever is around it."""

    table: Mapping[int, str]


MARKING_SPACES = CharacterMap({ord(" "): SPACE_MARK})


def basic_normalizers(
    normalizers: Iterable[steps.Normalizer | CharacterMap],
) -> Iterator[steps.Normalizer | CharacterMap]:
    """The same work in fewer kinds of step, which Python and the kernel both run."""
    for normalizer in normalizers:
        match normalizer:
            case steps.Lowercase():
                yield CharacterMap(unicode.lowercase())
            case steps.StripAccents():
                yield _removing("accent")
            case steps.Nmt():
                yield CharacterMap(unicode.nmt())
            case steps.Replace(pattern, content, is_regex=False) if len(pattern) == 1:
                yield CharacterMap({ord(pattern): content})
            case steps.BertNormalizer(cleans, pads_ideographs, strips_accents, lowers):
                if cleans:
                    yield _cleaning()
                if pads_ideographs:
                    yield _padding_ideographs()
                if strips_accents:
                    yield from (steps.UnicodeForm("NFD"), _removing("nonspacing"))
                if lowers:
                    yield CharacterMap(unicode.lowercase())
            case steps.SentencePieceNormalizer("", "prefix" | "none", remove_extra_spaces=False):
                if normalizer.dummy_space == "prefix":
                    yield steps.Prepend(SPACE_MARK)
                yield MARKING_SPACES
            case _:
                yield normalizer


def normalize(
    normalizers: Iterable[steps.Normalizer | CharacterMap],
    aligned: Aligned,
    budget: Budget | None = None,
    risky: Collection[steps.Replace] = (),
) -> Aligned:
    for normalizer in basic_normalizers(normalizers):
        match normalizer:
            case CharacterMap(table):
                aligned = _translate(table, aligned)
            case steps.UnicodeForm(form):
                aligned = unicode.in_form(form, aligned)
            case steps.Strip():
                aligned = _strip(normalizer, aligned)
            case steps.Prepend(prefix):
                aligned = prepend(prefix, aligned)
            case steps.Replace():
                aligned = _replace(normalizer, aligned, budget, normalizer in risky)
            case steps.SpellBytes():
                aligned = spelled(aligned)
            case steps.Precompiled(charsmap):
                aligned = by_graphemes(charsmap_of(charsmap), aligned)
            case steps.SentencePieceNormalizer():
                aligned = as_sentencepiece(normalizer, aligned)
    return aligned


def risky_replacements(rules: steps.Rules) -> list[steps.Replace]:
    """Those that must not insert before a whole text.

    The reference gives such text no origin, and then garbles it in any step that rewrites text, but
    for another Replace.
    """
    chain = rules.normalizers
    return [
        step
        for at, step in enumerate(chain)
        if isinstance(step, steps.Replace) and step.content
        if rules.byte_level or not all(isinstance(one, steps.Replace) for one in chain[at:])
    ]


def garbling(step: steps.Replace) -> UnsupportedError:
    return UnsupportedError(
        f"a Replace normalizer whose pattern {step.pattern[:60]!r} matches nothing "
        "at the start of a text is not supported before other steps"
    )


def growth(rules: steps.Rules) -> float:
    """How many characters a tokenizer's own insertions could make of one."""
    factor = 2.0 ** sum(isinstance(step, steps.Metaspace) for step in rules.pre_tokenizers)
    for step in rules.normalizers:
        match step:
            case steps.Prepend(text):
                factor *= 1 + len(text)
            case steps.Replace(pattern, content, is_regex):
                factor *= max(1, len(content) / (1 if is_regex else len(pattern) or 1))
            case steps.SpellBytes():
                factor *= 4
            case steps.Precompiled(charsmap) | steps.SentencePieceNormalizer(charsmap):
                replacements = charsmap_of(charsmap).replacements.decode().split("\0")
                factor *= max(1, *map(len, replacements))
    return factor


@cache
def _removing(name: unicode.CharacterSet) -> CharacterMap:
    return CharacterMap(dict.fromkeys(map(ord, unicode.characters(name)), ""))


@cache
def _cleaning() -> CharacterMap:
    spaces = dict.fromkeys(map(ord, unicode.characters("whitespace")), " ")
    return CharacterMap({**spaces, **_removing("unprintable").table})


@cache
def _padding_ideographs() -> CharacterMap:
    return CharacterMap({ord(c): f" {c} " for c in unicode.characters("ideograph")})


def _translate(table: Mapping[int, str], aligned: Aligned) -> Aligned:
    text, origins = aligned
    pairs = zip(text, origins, strict=False)
    return text.translate(table), [origin for c, origin in pairs for _ in table.get(ord(c), c)]


def _strip(strip: steps.Strip, aligned: Aligned) -> Aligned:
    text, origins = aligned
    whitespace = unicode.characters("whitespace")
    start = len(text) - len(text.lstrip(whitespace)) if strip.left else 0
    end = len(text.rstrip(whitespace)) if strip.right else len(text)
    return text[start:end], origins[start:end]


def _replace(
    replace: steps.Replace, aligned: Aligned, budget: Budget | None, is_risky: bool
) -> Aligned:
    text, origins = aligned
    if not text:
        return aligned
    kept: list[str] = []
    moved: list[int] = []
    done = 0
    for start, end in matches(replace.regex, text, budget if replace.is_regex else None):
        if is_risky and end == 0:
            raise garbling(replace)
        kept.append(text[done:start])
        if origins:
            moved += origins[done:start]
            moved += [origins[end - 1] if end else just_before(origins[0])] * len(replace.content)
        done = end
    return replace.content.join([*kept, text[done:]]), [*moved, *origins[done:]]
