"""Reading a pattern in Oniguruma's syntax into a tree. The pattern is known to be valid."""

import re
from array import array
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NoReturn

from lexel._support.regex import escape, matches

CODE_POINTS = 0x110000
MAX_NESTING = 50

Ranges = tuple[tuple[int, int], ...]  # of code points, each from its first to past its last


class NoAutomatonError(Exception):
    """The pattern must stay on Oniguruma. The message says what in it is to blame."""


@dataclass(frozen=True)
class Character:
    ranges: Ranges


@dataclass(frozen=True)
class Sequence:
    parts: tuple["Tree", ...]


@dataclass(frozen=True)
class Choice:
    options: tuple["Tree", ...]


@dataclass(frozen=True)
class Repeat:
    body: "Tree"
    least: int
    most: int | None
    is_lazy: bool = False


@dataclass(frozen=True)
class Atomic:
    body: "Tree"


@dataclass(frozen=True)
class Ahead:
    body: "Tree"
    is_negated: bool = False


@dataclass(frozen=True)
class Behind:
    """The character before is one of these."""

    ranges: Ranges


Tree = Character | Sequence | Choice | Repeat | Atomic | Ahead | Behind

_ANY, _NEWLINE = Character(((0, CODE_POINTS),)), Character(((10, 11),))
_START, _END = Ahead(Behind(_ANY.ranges), True), Ahead(_ANY, True)
_ANCHORS = {
    r"\A": _START,
    r"\z": _END,
    r"\Z": Ahead(Sequence((Repeat(_NEWLINE, 0, 1), _END))),
    "^": Ahead(Choice((_START, Sequence((Behind(_NEWLINE.ranges), Ahead(_ANY)))))),
    "$": Ahead(Choice((_END, _NEWLINE))),
}
_CONTROLS = dict(zip("tnrfvae", "\t\n\r\f\v\a\x1b", strict=True))
_HEX_RANGE = re.compile(r"\\x\{(\w+)\}-\\x\{(\w+)\}")
_HEX_CLASS = re.compile(rf"\[\^?(?:{_HEX_RANGE.pattern})++\]")


def parse(pattern: str) -> Tree:
    reader = _Reader(pattern)
    tree = reader.choice("", depth=0)
    if reader.at < len(pattern):
        reader.refuse("a ) that closes nothing")
    return tree


def may_be_empty(tree: Tree) -> bool:
    match tree:
        case Sequence(parts):
            return all(map(may_be_empty, parts))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Repeat(body, least):
            return least == 0 or may_be_empty(body)
        case Atomic(body):
            return may_be_empty(body)
    return not isinstance(tree, Character)


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0
        self.last_letter = ""  # the literal before this place, if it is under the flag i

    def take(self, regex: str) -> re.Match[str] | None:
        if match := re.compile(regex, re.DOTALL).match(self.pattern, self.at):
            self.at = match.end()
        return match

    def refuse(self, what: str) -> NoReturn:
        raise NoAutomatonError(f"{what} (in {self.pattern[max(self.at - 8, 0) : self.at + 8]!r})")

    def choice(self, flags: str, depth: int) -> Tree:
        if depth > MAX_NESTING:
            self.refuse(f"more than {MAX_NESTING} nested groups")
        options: list[list[Tree]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.take(r"\|"):
                options.append([])
                self.last_letter = ""
            elif change := self.take(r"\(\?([im]*)-?([im]*)\)"):  # it takes in all that follows
                options[-1].append(self.choice(_changed(flags, change), depth + 1))
            else:
                options[-1].append(self.repeated(self.atom(flags, depth)))
        trees = [parts[0] if len(parts) == 1 else Sequence(tuple(parts)) for parts in options]
        return trees[0] if len(trees) == 1 else Choice(tuple(trees))

    def repeated(self, body: Tree) -> Tree:
        most: int | None
        while found := self.take(r"([?*+])([?+]?)|\{(\d+)\}|\{(?!,\})(\d*),(\d*)\}(\??)"):
            sign, mode, exactly, low, high, lazy = found.groups("")
            if sign:
                least, most = int(sign == "+"), 1 if sign == "?" else None
            else:
                least = int(exactly or low or 0)
                most = int(exactly or high) if exactly or high else None
                self.check_folding(self.last_letter)
            is_lazy = "?" in (mode, lazy)
            if most is not None and most < least:
                self.refuse("a count that runs backwards")
            if most != 1 and may_be_empty(body):
                self.refuse("a repeat of what may be empty")
            if isinstance(body, Repeat) and (is_lazy or body.is_lazy):  # Oniguruma rewrites these
                self.refuse("a lazy repeat joined to another")
            body = Repeat(body, least, most, is_lazy)
            body = Atomic(body) if mode == "+" else body
        return body

    def atom(self, flags: str, depth: int) -> Tree:
        if self.take(r"\("):
            return self.group(flags, depth)
        if anchor := self.take(r"[$^]|\\[AzZ]"):
            return _ANCHORS[anchor[0]]
        if boundary := self.take(r"\\[bB]"):
            word = _ask(r"\w")
            starts = Sequence((Ahead(Behind(word), True), Character(word)))
            ends = Sequence((Behind(word), Ahead(Character(word), True)))
            return Ahead(Choice((starts, ends)), boundary[0] == r"\B")
        if source := self.class_source():
            self.last_letter = ""
            return self.characters(source, flags)
        character = self.literal()
        if "i" not in flags:
            return Character(((ord(character), ord(character) + 1),))
        self.check_folding(character)
        self.last_letter = character
        return self.characters(escape(character), flags)

    def group(self, flags: str, depth: int) -> Tree:
        kind = self.take(r"\?([im]*)-?([im]*):|\?(?:<?[=!]|>|<\w+>)|(?![?*])")
        if kind is None:
            self.refuse("a kind of group")
        body = self.choice(_changed(flags, kind), depth + 1)
        self.take(r"\)")
        match kind[0]:
            case "?>":
                return Atomic(body)
            case "?=" | "?!":
                return Ahead(body, kind[0] == "?!")
            case "?<=" | "?<!":
                return Ahead(self.behind(body), kind[0] == "?<!")
        return body

    def behind(self, body: Tree) -> Tree:
        match body:
            case Character(ranges):
                return Behind(ranges)
            case Choice(options):
                return Choice(tuple(map(self.behind, options)))
            case Ahead() if body in (_START, _ANCHORS["^"]):
                return body
        return self.refuse("a look-behind of more than one character")

    def class_source(self) -> str:
        start = self.at
        if self.take(rf"\.|\\[dDsSwWhHNO]|\\[pP]\{{[^}}]*\}}|{_HEX_CLASS.pattern}"):
            return self.pattern[start : self.at]
        depth = int(self.take(r"\[\^?\]?") is not None)
        while depth:
            if self.take(r"\[\^?\]|\[:(?!\^?[a-z]+:\])") or not (
                part := self.take(r"\\[^cCM]|[^\\]")
            ):
                self.refuse("an unusual class")
            depth += {"[": 1, "]": -1}.get(part[0], 0)
        return self.pattern[start : self.at]

    def characters(self, source: str, flags: str) -> Character:
        ranges = _ask(f"(?{flags}:{source})" if flags else source)
        may_expand = "i" in flags and not re.match(r"\.|\[\^|\\[^x]", source)
        if may_expand and any(a <= ord(c) < b for c in _long_folds() for a, b in ranges):
            self.refuse("a letter that the flag i makes into several")
        return Character(ranges)

    def literal(self) -> str:
        if code := self.take(r"(?i:\\(?-i:x)\{([0-9A-F]+)\}|\\(?-i:x)([0-7][0-9A-F]))|\\u(\w{4})"):
            if 0xD800 <= (number := int("".join(code.groups("")), 16)) < 0xE000:
                self.refuse("a surrogate")
            return chr(number) if number < CODE_POINTS else self.refuse("a number past Unicode")
        if control := self.take(r"\\([tnrfvae])"):
            return _CONTROLS[control[1]]
        if plain := self.take(r"[^\\?*+]|\\[^0-9A-Za-z]"):
            return plain[0][-1]
        return self.refuse("a back-reference or an unusual escape")

    def check_folding(self, letter: str) -> None:
        """Under the flag i, "ss" matches the one character "ß"."""
        pair = (self.last_letter + letter).casefold()
        if len(pair) > 1 and any(fold.startswith(pair) for fold in _long_folds().values()):
            self.refuse("letters that the flag i makes into one")


def _changed(flags: str, change: re.Match[str]) -> str:
    on, off = change.groups("")
    return "".join(sorted({*flags, *on} - {*off}))


@cache
def _long_folds() -> dict[str, str]:
    return {c: c.casefold() for c in map(chr, range(0x10000)) if len(c.casefold()) > 1}


@cache
def _every_character() -> str:
    return array("I", range(CODE_POINTS)).tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=1024)
def _ask(source: str) -> Ranges:
    """The characters that a class matches. Oniguruma is asked, so its tables and quirks hold."""
    if not _HEX_CLASS.fullmatch(source):
        return tuple(matches(f"(?:{source})++", _every_character()))
    edges = [0]  # Lexel's own classes are many and long, and need no asking
    for first, last in sorted((int(a, 16), int(b, 16)) for a, b in _HEX_RANGE.findall(source)):
        if len(edges) > 1 and first <= edges[-1]:
            edges[-1] = max(edges[-1], last + 1)
        else:
            edges += first, last + 1
    edges = [*edges, CODE_POINTS] if source[1] == "^" else edges[1:]
    return tuple(zip(edges[::2], edges[1::2], strict=True))
