"""Notes that are put into text, to follow it through a template.

A template may trim, escape or repeat what it is given, but it leaves digits alone. So each note
is a run of digits, which starts with a random number that no caller can know. *Outside text* is
what came from the caller, not from the template. The template runs twice: the *plain* run gives
the prompt, and the *traced* run has further notes, which could change what the template does.

- a *shield* after a character says that the character is text, and part of no marker;
- a *veil* hides a word from the template, and is dropped afterwards;
- a *mark*, in the traced run, says which message, call or tool the text around it came from;
- a *tracer*, in the traced run, follows each bracket of outside data. It shows a marker that the
  template has made of that data, as by deleting a character.
"""

import re
import secrets
from collections.abc import Callable
from itertools import accumulate
from typing import Any

# The only 9 comes first, so the number cannot overlap itself next to other digits.
_SECRET = "9" + "".join(secrets.choice("012345678") for _ in range(19))
SHIELD = _SECRET + "0"
VEIL = _SECRET + "1"
CUT = _SECRET + "2"  # where a prompt that continues its last message ends
SLOT = f"<{_SECRET}3>"  # stands for the ids of one sampled reply
_MARK = _SECRET + "4"
TRACER = _SECRET + "5"
_KEY = 14  # digits
_NOTE = re.compile(rf"{_SECRET}(?:[0-35]|4\d{{{_KEY}}})")
_BRACKET = re.compile(r"[<>\[\]]")


def mark_key(owner: int, part: int) -> str:
    """What identifies a mark: the number of its message, and of its place in the message."""
    return f"{owner:08}{part:06}"


def owner_of(key: str) -> int:
    return int(key[:8])


def mark(key: str) -> str:
    return _MARK + key


def without_notes(text: str) -> str:
    return _NOTE.sub("", text) if _SECRET in text else text


def map_strings(function: Callable[[str], str], value: Any) -> Any:
    """JSON data, with `function` applied to each of its keys and strings."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {map_strings(function, k): map_strings(function, v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_strings(function, item) for item in value)
    return value


def with_tracers(value: Any) -> Any:
    return map_strings(lambda text: _BRACKET.sub(lambda found: found[0] + TRACER, text), value)


class Trace:
    """What the traced run wrote: its `text` without marks and tracers, and where they stood."""

    def __init__(self, written: str) -> None:
        first, *rest = written.split(_MARK)
        self.keys = [piece[:_KEY] for piece in rest]
        pieces = [first, *[piece[_KEY:] for piece in rest]]  # the texts around the marks
        *before, _ = "".join(pieces).split(TRACER)
        self.pieces = [piece.replace(TRACER, "") for piece in pieces] if before else pieces
        self.text = "".join(self.pieces)
        self.positions = list(accumulate(map(len, self.pieces[:-1])))  # of the marks
        self.bracket_ends = list(accumulate(map(len, before)))
