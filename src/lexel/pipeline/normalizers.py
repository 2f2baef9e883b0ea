"""Normalizers: the steps that rewrite text."""

from collections.abc import Iterable, Mapping
from functools import cache

from lexel import definition as steps
from lexel.errors import UnsupportedError
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Aligned, prepend
from lexel.pipeline.regex import finder


def normalize(normalizers: Iterable[steps.Normalizer], aligned: Aligned) -> Aligned:
    for normalizer in normalizers:
        match normalizer:
            case steps.UnicodeForm(form):
                aligned = unicode.in_form(form, aligned)
            case steps.Lowercase():
                aligned = _translate(unicode.lowercase(), aligned)
            case steps.StripAccents():
                aligned = _translate(_without_accents(), aligned)
            case steps.Strip():
                aligned = _strip(normalizer, aligned)
            case steps.Prepend(prefix):
                aligned = prepend(prefix, aligned)
            case steps.Replace():
                aligned = _replace(normalizer, aligned)
    return aligned


@cache
def _without_accents() -> dict[int, str]:
    return dict.fromkeys(map(ord, unicode.characters("accent")), "")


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


def _replace(replace: steps.Replace, aligned: Aligned) -> Aligned:
    text, origins = aligned
    if not text:
        return aligned
    if not replace.is_regex and len(replace.pattern) == len(replace.content) == 1:
        return text.replace(replace.pattern, replace.content), origins
    kept: list[str] = []
    moved: list[int] = []
    done = 0
    for start, end in finder(replace.pattern, replace.is_regex)(text):
        if end == 0 and replace.content:
            # The reference gives such text no origin, and its later steps then garble the rest.
            raise UnsupportedError(
                f"a Replace normalizer whose pattern {replace.pattern[:60]!r} matches nothing "
                "at the start of a text is not supported"
            )
        kept.append(text[done:start])
        if origins:
            moved += origins[done:start]
            moved += [origins[end - 1]] * len(replace.content)
        done = end
    return replace.content.join([*kept, text[done:]]), [*moved, *origins[done:]]
