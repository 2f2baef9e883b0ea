"""Reading a pattern in Oniguruma's syntax into a tree. What is not valid is refused."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from lexel._support.regex_trees import sets
from lexel._support.regex_trees.sets import CODE_POINTS, Ranges

MAX_NESTING = 50
MAX_COUNT = 100_000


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
_CODE = r"\\(?:x\{([0-9A-Fa-f]{1,8})\}|x([0-7][0-9A-Fa-f])|u([0-9A-Fa-f]{4}))"
_HEX_RANGE = r"\\x\{([0-9A-F]{1,6})\}-\\x\{([0-9A-F]{1,6})\}"
_ENDS_OPERAND = r"(?=\]|&&)"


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


def _has_bare_anchor(tree: Tree) -> bool:
    if isinstance(tree, Choice):
        return any(map(_has_bare_anchor, tree.options))
    return isinstance(tree, Ahead)


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0
        self.last_letter = ""  # the literal before this place, if it is under the flag i

    def take(self, regex: str) -> re.Match[str] | None:
        if match := re.compile(regex, re.DOTALL | re.ASCII).match(self.pattern, self.at):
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
            elif change := self.take(
                r"\(\?(?!\))([im]*)-?([im]*)\)"
            ):  # it takes in all that follows
                options[-1].append(self.choice(_changed(flags, change), depth + 1))
            else:
                options[-1].append(self.repeated(self.atom(flags, depth)))
        trees = [parts[0] if len(parts) == 1 else Sequence(tuple(parts)) for parts in options]
        return trees[0] if len(trees) == 1 else Choice(tuple(trees))

    def repeated(self, body: Tree) -> Tree:
        most: int | None
        while found := self.take(r"([?*+])([?+]?)|\{(\d+)\}|\{(?!,\})(\d*),(\d*)\}(\??)"):
            if len(found[0]) > 40:
                self.refuse("a huge count")
            sign, mode, exactly, low, high, lazy = found.groups("")
            if sign:
                least, most = int(sign == "+"), 1 if sign == "?" else None
            else:
                least = int(exactly or low or 0)
                most = int(exactly or high) if exactly or high else None
                self.check_folding(self.last_letter)
            is_lazy = "?" in (mode, lazy)
            if max(least, most or 0) > MAX_COUNT:
                self.refuse(f"a count over {MAX_COUNT:,}")
            if _has_bare_anchor(body):
                self.refuse("a repeat of an anchor")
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
            word = self.named(r"\w")
            starts = Sequence((Ahead(Behind(word), True), Character(word)))
            ends = Sequence((Behind(word), Ahead(Character(word), True)))
            return Ahead(Choice((starts, ends)), boundary[0] == r"\B")
        if (ranges := self.any_class(flags, depth)) is not None:
            self.last_letter = ""
            return Character(ranges)
        if self.take(r"(?=\{(?:\d+,?|\d*,\d+)\})"):
            self.refuse("a repeat of nothing")
        character = self.literal(r"[^\\?*+]")
        if "i" not in flags:
            return Character(sets.single(character))
        self.check_folding(character)
        self.last_letter = character
        return Character(self.in_any_case(sets.single(character)))

    def group(self, flags: str, depth: int) -> Tree:
        kind = self.take(r"\?([im]*)-?([im]*):|\?(?:<?[=!]|>|<(?u:[^\W\d]\w*)>)|(?![?*])")
        if kind is None:
            self.refuse("a kind of group")
        body = self.choice(_changed(flags, kind), depth + 1)
        if not self.take(r"\)"):
            self.refuse("a ( that is not closed")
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

    def any_class(self, flags: str, depth: int) -> Ranges | None:
        if dot := self.take(r"\.|\\[NO]"):
            is_any = dot[0] == r"\O" or (dot[0] == "." and "m" in flags)
            return _ANY.ranges if is_any else sets.inverse(_NEWLINE.ranges)
        if not (opening := self.take(r"\[(\^?)")):
            return self.escaped_class("\\{}")  # the flag i does not reach these
        members = self.members(depth + 1)
        if opening[1]:
            return sets.inverse(sets.in_any_case(members) if "i" in flags else members)
        return self.in_any_case(members) if "i" in flags else members

    def members(self, depth: int) -> Ranges:
        """The characters that a class lists, from after its opening to its end."""
        if depth > MAX_NESTING:
            self.refuse(f"more than {MAX_NESTING} nested classes")
        common = _ANY.ranges
        listed = [*self.member(depth)]  # the first may be a "]"
        while not self.take(r"\]"):
            if self.take(rf"&&(?!{_ENDS_OPERAND})"):
                common, listed = sets.intersection(common, sets.union(listed)), []
            listed += self.member(depth)
        return sets.intersection(common, sets.union(listed))

    def member(self, depth: int) -> Ranges:
        if own := self.take(_HEX_RANGE):  # Lexel's own classes have thousands of these
            return self.between(int(own[1], 16), int(own[2], 16))
        found: Ranges | None
        if posix := self.take(r"\[:(\^?)([a-z]+):\]"):
            found = self.named(f"[:{posix[2]}:]", is_negated=bool(posix[1]))
        elif inner := self.take(r"\[(?!:)(\^?)"):
            found = sets.inverse(self.members(depth + 1)) if inner[1] else self.members(depth + 1)
        elif (found := self.escaped_class("[\\{}]")) is None:
            first = last = self.character_in_class()
            if self.take(rf"-(?!{_ENDS_OPERAND})"):
                last = self.character_in_class()
            return self.between(ord(first), ord(last))
        if self.take(rf"-(?!{_ENDS_OPERAND})"):
            self.refuse("a range that starts at a class")
        return found

    def between(self, first: int, last: int) -> Ranges:
        if not first <= last < CODE_POINTS:
            self.refuse("a range that runs backwards or past Unicode")
        if self.take(r"(?=--)"):
            self.refuse("an unusual class")
        return ((first, last + 1),)

    def character_in_class(self) -> str:
        if self.at == len(self.pattern):
            self.refuse("a [ that is not closed")
        if self.take(r"(?=\[|&&)"):
            self.refuse("an unusual class")
        return "\b" if self.take(r"\\b") else self.literal(r"[^\\]")

    def escaped_class(self, spelling: str) -> Ranges | None:
        """A shorthand has a `spelling` of its own inside a class, where "\\w" holds less."""
        if short := self.take(r"\\([dDsSwWhH])"):
            return self.named(spelling.format(short[1]), is_negated=short[1].isupper())
        if found := self.take(r"\\([pP])\{(\^?)([\w -]+)\}"):
            name = spelling.format("w") if sets.plain(found[3]) == "word" else found[3]
            return self.named(name, is_negated=(found[1] == "P") != bool(found[2]))
        return None

    def named(self, name: str, *, is_negated: bool = False) -> Ranges:
        if (ranges := sets.named(name)) is None:
            self.refuse("an unknown class")
        return sets.inverse(ranges) if is_negated else ranges

    def in_any_case(self, ranges: Ranges) -> Ranges:
        ranges = sets.in_any_case(ranges)
        if any(sets.has(ranges, character) for character in _long_folds()):
            self.refuse("a letter that the flag i makes into several")
        return ranges

    def literal(self, plain: str) -> str:
        """One character, which is written as itself if it matches `plain`."""
        if code := self.take(_CODE):
            if 0xD800 <= (number := int("".join(code.groups("")), 16)) < 0xE000:
                self.refuse("a surrogate")
            return chr(number) if number < CODE_POINTS else self.refuse("a number past Unicode")
        if control := self.take(r"\\([tnrfvae])"):
            return _CONTROLS[control[1]]
        if found := self.take(rf"{plain}|\\[^0-9A-Za-z]"):
            return found[0][-1]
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
