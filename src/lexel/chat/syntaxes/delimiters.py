"""The fixed text around the parts of a reply, as patterns that can be matched in a stream.

A *frame* is such text as a template wrote it, with a *slot* for each thing that varies.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from lexel.errors import UnsupportedError

# Lone surrogates, which no decoded text holds.
NAME, KEY, ID, INDEX, WORD, REST = map(chr, range(0xDFF0, 0xDFF6))
SPELLED = "\udfff"  # stands inside a marker that the model has spelled with ordinary tokens

# Every repeat is bounded, so that a stream is never held back, and scanned again, without end.
_SLOTS = {
    NAME: ("name", r"[\w.:/@$-]{1,256}"),
    KEY: ("key", r"[^\n<>/][^\n<>]{0,255}?"),
    ID: ("id", r"[\w.:-]{1,128}"),
    INDEX: ("index", r"\d{1,9}"),
    WORD: ("word", r"[-+.\w]{1,512}"),
    REST: ("rest", r"[^\n{]{0,100}?"),
}
_SPACE = r"\s{0,200}+"
MAX_FRAME = 2000  # characters; regexes for more, or over more, would take seconds
_REACH = 256  # characters, in which a regex that was written elsewhere must decide
_OUTER_SPACE = re.compile(r"^(?:\\[sn][*?])+|(?:\\[sn][*?])+$")
_FIXED_START = re.compile(r"(?:(?:\\\W|[^\\.^$*+?()\[{|])(?![*+?{]))*")


@dataclass(frozen=True, eq=False)
class Delimiter:
    """Three regexes, which are compiled on first use."""

    frame: str
    whole: str
    start: str  # also matches what the end of the text has cut short; it has no named group
    undecided: str  # matches where more text could change the result of `whole`
    reach: int = sys.maxsize

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.whole, re.DOTALL)

    @cached_property
    def waiting(self) -> re.Pattern[str]:
        return re.compile(self.undecided, re.DOTALL)

    def match(self, text: str, at: int) -> re.Match[str] | None:
        return self.pattern.match(text, at, min(at + self.reach, len(text)))


@lru_cache(maxsize=4096)
def delimiter(frame: str, ahead: str = "", *, spelled: bool = False) -> Delimiter:
    """`frame`, where the frame `ahead` follows. `spelled` also admits markers that are spelled.

    Whitespace inside a frame may differ. At its ends it is padding: that very text, or none.
    """
    if len(frame) + len(ahead) > MAX_FRAME:
        raise UnsupportedError(
            f"cannot read replies: the chat template writes over {MAX_FRAME:,} characters of fixed "
            f"text around a part of one, starting with {(frame + ahead).strip()[:30]!r}"
        )
    own = list(_atoms(frame, spelled))
    following = [_SPACE, *_atoms(ahead.strip(), False)] if ahead.strip() else []
    groups = {_SLOTS[slot][1]: _SLOTS[slot][0] for slot in _SLOTS if slot in frame}
    whole = "".join(f"(?P<{groups.pop(atom)}>{atom})" if atom in groups else atom for atom in own)
    atoms = own + following
    if not atoms:
        return Delimiter(frame, "", "", "(?!)")
    start = [atoms[0], *(rf"(?:{atom}|\Z)" for atom in atoms[1:])]
    can_grow = len(atoms[-1].removeprefix("\\")) > 1
    undecided = rf"(?:{''.join(start if can_grow else start[:-1])})?\Z"
    return Delimiter(frame, f"{whole}(?={''.join(following)})", "".join(start), undecided)


def regex_delimiter(regex: str) -> Delimiter:
    """Nothing tells what an unfinished match of `regex` looks like, so this one waits longer."""
    regex = _OUTER_SPACE.sub("", regex)
    re.compile(regex)
    has_choice = "|" in re.sub(r"\\.|\([^()]*\)", "", regex)
    source = "" if has_choice else _FIXED_START.findall(regex)[0]
    fixed = re.sub(r"\\(.)", r"\1", source)
    if source == regex:
        return delimiter(fixed)
    start = "".join(rf"(?:{re.escape(character)}|\Z)" for character in fixed)
    return Delimiter(fixed, regex, start, rf"{start}.{{0,{_REACH}}}\Z", len(fixed) + _REACH)


def _atoms(frame: str, spelled: bool) -> Iterator[str]:
    """A regex for each character or slot, so that a match can be cut short between any two."""
    core = frame.strip()
    before, _, behind = frame.partition(core) if core else (frame, "", "")
    yield from (f"{re.escape(space)}?+" for space in before)  # a plain "?" would take 2^n steps
    last = ""
    for gap, character in re.findall(r"(\s*)(\S)", core):
        if gap or (last and (last in ">][," or character in "]<")):
            yield _SPACE
        if spelled and last and not character.isalnum():
            yield f"{SPELLED}?"
        yield _SLOTS[character][1] if character in _SLOTS else re.escape(character)
        last = character
    ends_word = last.isalnum() or last in _SLOTS  # then only the whitespace shows that it is over
    for n, space in enumerate(behind):
        yield re.escape(space) + ("" if ends_word and n == 0 else "?+")


def before_slots(frame: str) -> str:
    return re.split(f"[{''.join(_SLOTS)}]", frame)[0]


def as_written(text: str) -> str:
    return text.replace(SPELLED, "")
