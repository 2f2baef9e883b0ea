"""Printing ids: as a line, as JSON, or as a table of their tokens.

A conversation's ids come with a mask, which is 1 for those that the assistant produced.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, islice

import lexel
from lexel.cli._terminal import paint

ASSISTANT_STYLE = "bold green"

_COLOURS = {
    "byte": "red",
    "integer": "cyan",
    "special": "bold magenta",
    "text": "green",
    "english": "green",
    "math": "bright_cyan",
    "code": "bright_blue",
    "debug": "bright_red",
    "finance": "yellow",
    "fgram": "bright_magenta",
}
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": r"\\"}


def print_ids(ids: Sequence[int], mask: Sequence[int] | None) -> None:
    if mask is None:
        _write_joined(" ", map(str, ids))
    else:
        runs = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
        _write_joined(" ", (_masked(" ".join(str(id) for id, _ in run), bit) for bit, run in runs))
    print()


def print_json(
    source: str,
    ids: Sequence[int],
    mask: Sequence[int] | None,
    lists: Mapping[str, Callable[[int], object]],
) -> None:
    """One line of JSON. Each of `lists` has a value for every id."""
    print(f'{{"source": {json.dumps(source)}, "count": {len(ids)}', end="")
    for key, value_of in lists.items():
        print(f', "{key}": [', end="")
        _write_joined(", ", map(cache(lambda id, value_of=value_of: json.dumps(value_of(id))), ids))
        print("]", end="")
    print("}" if mask is None else f', "assistant_mask": {json.dumps(mask)}}}')


def print_table(
    tokenizer: "lexel.Tokenizer", ids: Sequence[int], mask: Sequence[int] | None, *, domains: bool
) -> None:
    """A line for each id. Rich's own tables take seconds for a few thousand rows."""
    width = max(len("id"), len(str(tokenizer.vocab_size - 1)))

    @cache
    def line(id: int, bit: int | None = None) -> str:
        domain = tokenizer.domain_of(id)
        label = f"{domain:<7}  " if domains else ""
        token = label + quoted(tokenizer.id_to_token(id) or b"")
        if bit is None:
            return f"{id:>{width}}  {paint(token, _COLOURS.get(domain, 'none'))}\n"
        return _masked(f"{id:>{width}}  {bit:>4}  {token}", bit) + "\n"

    headings = ("" if mask is None else "mask  ") + ("domain   " if domains else "")
    print(paint(f"{'id':>{width}}  {headings}token", "bold"))
    _write_joined("", map(line, ids) if mask is None else map(line, ids, mask))


def _masked(text: str, bit: int) -> str:
    return paint(text, ASSISTANT_STYLE) if bit else text


def quoted(token: bytes) -> str:
    """A token in quotes. What cannot be seen is escaped, and part of a character is \\xNN."""
    return '"' + "".join(_spelled(token.decode(errors="surrogateescape"))) + '"'


def _spelled(text: str) -> Iterator[str]:
    for character in text:
        code = ord(character)
        if character in _ESCAPES or character.isprintable():
            yield _ESCAPES.get(character, character)
        elif code < 0x80 or 0xDC80 <= code <= 0xDCFF:
            yield f"\\x{code & 0xFF:02x}"
        else:
            yield f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _write_joined(separator: str, parts: Iterable[str]) -> None:
    """Write what `separator.join(parts)` would make, without holding all of it."""
    parts, lead = iter(parts), ""
    while block := list(islice(parts, 1 << 16)):
        sys.stdout.write(lead + separator.join(block))
        lead = separator
