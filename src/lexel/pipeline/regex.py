"""Regular expressions on Oniguruma, the reference's engine."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from lexel.errors import InputError
from lexel.pipeline.alignment import Span

MAX_PATTERN_CHARACTERS = 1 << 20

Finder = Callable[[str], Iterator[Span]]


@lru_cache(maxsize=64)
def finder(pattern: str, is_regex: bool = True) -> Finder:
    """A function that gives the spans of a text's matches. A bad pattern is an InputError."""
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise InputError(f"a pattern is over the limit of {MAX_PATTERN_CHARACTERS:,} characters")
    if not is_regex:
        return python_finder(re.escape(pattern))
    import onigurumacffi

    try:
        compiled = onigurumacffi.compile(pattern)
    except (onigurumacffi.OnigError, UnicodeError) as error:
        raise InputError(f"the pattern {pattern[:60]!r} is not valid: {str(error)!r}") from None
    return lambda text: _search(compiled, pattern, text)


def python_finder(pattern: str) -> Finder:
    """The same on Python's engine, which is quicker where the two cannot differ."""
    matches = re.compile(pattern).finditer
    return lambda text: map(re.Match.span, matches(text))


def _search(compiled: Any, pattern: str, text: str) -> Iterator[Span]:
    # The binding's own `search` encodes the whole text again at each call, which is quadratic.
    from _onigurumacffi import ffi, lib

    # A surrogate stays one character, of a class that is no letter, number, mark or space.
    data = text.encode(errors="surrogatepass")
    size, narrow = len(data), len(data) == len(text)
    region = ffi.gc(lib.onig_region_new(), lib.onigcffi_region_free)  # one a search, for threads
    search, regex = lib.onigcffi_search, compiled._regex_t  # noqa: SLF001
    position, last_end, characters = 0, -1, 0
    while position <= size:
        status = search(regex, data, size, position, region, lib.ONIG_OPTION_NONE)
        if status == lib.ONIG_MISMATCH:
            return
        if status < 0:
            raise InputError(f"the pattern {pattern[:60]!r} backtracks too much on this text")
        start, end = region.beg[0], region.end[0]
        if start < position:
            raise InputError(f"the pattern {pattern[:60]!r} matches the same text twice")
        if end == last_end:  # an empty match right after another is passed over
            position += len(text[characters : characters + 1].encode(errors="surrogatepass")) or 1
            continue
        if narrow:
            first, characters = start, end
        else:
            first = characters + (start > last_end and _length(data[max(last_end, 0) : start]))
            characters = first + _length(data[start:end])
        position = last_end = end
        yield first, characters


def _length(data: bytes) -> int:
    return len(data.decode(errors="surrogatepass"))
