"""Regular expressions on Oniguruma, the reference's engine.

Not every platform has it. Without it, Python's `re` runs the patterns that Lexel can read itself.
"""

import time
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from lexel._support.extras import advice
from lexel.errors import InputError, MissingExtraError

SECONDS_FOR_A_TEXT = 1.0
SECONDS_FOR_A_CHARACTER = 1e-5


class Budget:
    """The time that all the searches in one text may take, which grows only with its length."""

    def __init__(self, characters: int) -> None:
        self._allowed = SECONDS_FOR_A_TEXT + SECONDS_FOR_A_CHARACTER * characters
        self._spent, self._began = 0.0, time.thread_time()

    def spend(self, seconds: float) -> bool:
        """Whether any is left. The costlier clock is asked last, in case the process was paused."""
        self._spent += seconds
        return self._spent < self._allowed or time.thread_time() - self._began < self._allowed


def escape(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):X}}}" for c in text)


@cache
def has_oniguruma() -> bool:
    return find_spec("onigurumacffi") is not None


def lack_of_oniguruma(cause: str) -> MissingExtraError:
    return MissingExtraError(
        f"{cause}; only Oniguruma runs it, and {advice('regex', 'onigurumacffi')}"
    )


@lru_cache(maxsize=64)
def compiled(pattern: str) -> Any:
    """A bad pattern is an InputError."""
    if not has_oniguruma():
        from lexel._support.regex_trees import python_re, syntax

        try:
            return python_re.compiled(pattern)
        except syntax.NoAutomatonError as cause:
            raise lack_of_oniguruma(f"the pattern {pattern[:60]!r} has {cause}") from None
    import onigurumacffi

    try:
        return onigurumacffi.compile(pattern)
    except (onigurumacffi.OnigError, UnicodeError) as error:
        raise InputError(f"the pattern {pattern[:60]!r} is not valid: {str(error)!r}") from None


def matches(pattern: str, text: str, budget: Budget | None = None) -> Iterator[tuple[int, int]]:
    """The span of each match, as the reference finds them."""
    if has_oniguruma():
        return _oniguruma_matches(pattern, text, budget)
    return _python_matches(compiled(pattern), text)


def _python_matches(regex: Any, text: str) -> Iterator[tuple[int, int]]:
    position, last_end = 0, -1
    while position <= len(text) and (match := regex.search(text, position)):
        if match.end() == last_end:  # an empty match right after another is passed over
            position += 1
        else:
            position = last_end = match.end()
            yield match.span()


def _oniguruma_matches(pattern: str, text: str, budget: Budget | None) -> Iterator[tuple[int, int]]:
    # The binding's own `search` encodes the whole text again at each call, which is quadratic.
    from _onigurumacffi import ffi, lib

    owner = compiled(pattern)
    regex = owner._regex_t  # noqa: SLF001
    # A surrogate stays one character, of a class that is no letter, number, mark or space.
    data = text.encode(errors="surrogatepass")
    size, narrow = len(data), len(data) == len(text)
    region = ffi.gc(lib.onig_region_new(), lib.onigcffi_region_free)  # one a search, for threads

    def search(position: int) -> int:
        if budget is None:
            return int(lib.onigcffi_search(regex, data, size, position, region, 0))
        # A search cannot be stopped, so each place is tried in turn.
        for at in range(position, size + 1):
            if at < size and data[at] & 0xC0 == 0x80:
                continue
            options = lib.ONIG_OPTION_NOT_BEGIN_POSITION if at > position else 0
            began = time.perf_counter()
            status: int = lib.onigcffi_match(regex, data, size, at, region, options)
            if not budget.spend(time.perf_counter() - began):
                raise _too_slow(pattern)
            if status != lib.ONIG_MISMATCH:
                break
        return status

    position, last_end, characters = 0, -1, 0
    while position <= size and (status := search(position)) != lib.ONIG_MISMATCH:
        if status < 0:
            raise _too_slow(pattern)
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


def _too_slow(pattern: str) -> InputError:
    return InputError(f"the pattern {pattern[:60]!r} backtracks too much on this text")


def _length(data: bytes) -> int:
    return len(data.decode(errors="surrogatepass"))
