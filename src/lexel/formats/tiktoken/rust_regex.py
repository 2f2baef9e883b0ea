"""Split patterns as tiktoken reads them (Rust's fancy-regex), rewritten for Oniguruma.

The two accept nearly the same text and give parts of it other meanings: `{1,3}+`, `{2}?`, `$`,
`\\w`, `\\xE9`, the reach of `(?i)`, and whether "ss" matches "ß". So every construct is rewritten
in a form that has one meaning, and whatever is not listed here is refused.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

from lexel.definition import ByteLevel, PreTokenizer, Split
from lexel.errors import InputError, UnsupportedError
from lexel.pipeline import patterns, unicode

MAX_PATTERN_CHARACTERS = 100_000
MAX_NESTING = 50

NAMED_PATTERNS = {
    **dict.fromkeys(["gpt2", "r50k_base", "p50k_base", "p50k_edit"], patterns.GPT2),
    "cl100k_base": patterns.CL100K,
    "o200k_base": patterns.O200K,
    "o200k_harmony": patterns.O200K,
    "llama3": patterns.LLAMA3,
    "qwen2": patterns.QWEN2,
    "qwen35": patterns.QWEN35,
    "tekken": patterns.TEKKEN,
}
# Published spellings of patterns that the kernel knows. Each of these matches every character.
_SPELLINGS = {pattern: pattern for pattern in [*NAMED_PATTERNS.values(), patterns.INTEGERS]} | {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": (
        patterns.GPT2
    ),
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": patterns.GPT2,
    r"'s|'t|'re|'ve|'m|'ll|'d| ?[\p{L}]+| ?[\p{N}]+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": (
        patterns.GPT2
    ),
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s": patterns.CL100K,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+": patterns.LLAMA3,
}

_WORD_MEMBERS = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D}"
_WORD = f"[{_WORD_MEMBERS}]"
_CLASSES = {"w": _WORD, "W": f"[^{_WORD_MEMBERS}]"} | {name: "\\" + name for name in "sSdD"}
_ANCHORS = {
    "A": r"\A",
    "z": r"\z",
    "b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    "B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_FOLDED_FROM_AFAR = {"s": "\u017f", "k": "\u212a"}  # the long s and the Kelvin sign
# Oniguruma reads these as POSIX classes or as blocks.
_OTHER_PROPERTIES = re.compile(
    r"(?i)al(num|pha)|blank|cntrl|digit|graph|print|punct|word|xdigit|posix.*|newline|in(?!h|s).*"
)


def pre_tokenizers_for(pattern: str, *, drop_unmatched: bool) -> tuple[PreTokenizer, ...]:
    """The steps that split text by `pattern`, a name or a regex, and spell it as bytes."""
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a str, not {type(pattern).__name__}")
    known = NAMED_PATTERNS.get(pattern) or _SPELLINGS.get(pattern)
    if known == patterns.GPT2:
        return (ByteLevel(use_regex=True),)
    if known:
        return Split(known), ByteLevel()
    if re.fullmatch(r"[\w.\- ]*\w[\w.\- ]*", pattern[:80]):
        names = ", ".join(NAMED_PATTERNS)
        raise InputError(f"no pattern is named {pattern[:80]!r}; give a regex or one of {names}")
    regex = translate(pattern)
    return Split(regex, "Removed", invert=True) if drop_unmatched else Split(regex), ByteLevel()


def translate(pattern: str) -> str:
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise InputError(f"the pattern is past the limit of {MAX_PATTERN_CHARACTERS:,} characters")
    reader = _Reader(pattern)
    whole = reader.alternatives(frozenset(), depth=0)
    if reader.at < len(pattern):
        reader.refuse("a ) that closes nothing")
    if whole.may_be_empty:
        raise UnsupportedError("the pattern can match empty text, on which tiktoken fails")
    return whole.regex


@dataclass(frozen=True)
class _Part:
    regex: str
    may_be_empty: bool = False


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0

    def take(self, regex: str) -> re.Match[str] | None:
        if match := re.compile(regex, re.DOTALL).match(self.pattern, self.at):
            self.at = match.end()
        return match

    def refuse(self, what: str) -> NoReturn:
        near = self.pattern[max(self.at - 8, 0) : self.at + 8]
        raise UnsupportedError(
            f"the pattern has {what} at character {self.at} (in {near!r}), "
            "which Lexel cannot match as tiktoken does"
        )

    def alternatives(self, flags: frozenset[str], depth: int, *, scoped: bool = True) -> _Part:
        if depth > MAX_NESTING:
            self.refuse(f"more than {MAX_NESTING} nested groups")
        branches: list[list[_Part]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.take(r"\|"):
                branches.append([])
            elif change := self.take(r"\(\?([ims]*)(?:-([ims]+))?\)"):
                if not scoped:
                    # fancy-regex lets such flags run on past the end of the group.
                    self.refuse("flags inside a group other than (?:...)")
                flags = _changed(flags, change)
            else:
                branches[-1].append(self.repeated(self.atom(flags, depth)))
        return _Part(
            "|".join("".join(part.regex for part in branch) for branch in branches),
            any(all(part.may_be_empty for part in branch) for branch in branches),
        )

    def repeated(self, atom: _Part) -> _Part:
        repeat = self.take(r"([?*+]|\{([0-9]{1,5})(,[0-9]{0,5})?\})([?+]?)")
        if repeat is None:
            return atom
        count, least, upper, mode = repeat.groups()
        if atom.may_be_empty:
            self.refuse("a repeat of something that can be empty")
        if upper and upper[1:] and int(upper[1:]) < int(least):
            self.refuse("a count that runs backwards")
        regex = atom.regex + count
        if mode == "+":
            regex = f"(?>{regex})"
        elif mode == "?" and (least is None or upper):
            regex += "?"
        return _Part(regex, count in "?*" or int(least or 1) == 0)

    def atom(self, flags: frozenset[str], depth: int) -> _Part:
        if self.take(r"\("):
            return self.group(flags, depth)
        if self.take(r"\["):
            return _Part(self.character_class("i" in flags, depth))
        if self.take(r"\."):
            return _Part(r"[\s\S]" if "s" in flags else r"[^\n]")
        if self.take(r"\^"):
            return _Part(r"(?<![^\n])" if "m" in flags else r"\A", may_be_empty=True)
        if self.take(r"\$"):
            return _Part(r"(?![^\n])" if "m" in flags else r"\z", may_be_empty=True)
        if anchor := self.take(r"\\([AzbB])"):
            return _Part(_ANCHORS[anchor[1]], may_be_empty=True)
        if self.take(r"[?*+{]"):
            self.refuse("a repeat that is misplaced or malformed")
        if named := self.named_class("i" in flags):
            return _Part(named)
        character = self.character()
        others = self.other_cases(character, character) if "i" in flags else ""
        return _Part(f"[{_literal(character)}{others}]" if others else _literal(character))

    def group(self, flags: frozenset[str], depth: int) -> _Part:
        opener = "(?:"
        change = self.take(r"\?([ims]*)(?:-([ims]+))?:")
        if change:
            flags = _changed(flags, change)
        elif special := self.take(r"\?(<?[=!]|>)"):
            opener = "(" + special[0]
        elif not self.take(r"\?P?<\w+>") and self.take(r"[?*]"):
            self.refuse("a kind of group or a flag")
        inner = self.alternatives(flags, depth + 1, scoped=change is not None)
        if not self.take(r"\)"):
            self.refuse("a ( that is not closed")
        return _Part(f"{opener}{inner.regex})", inner.may_be_empty or opener[-1] in "=!")

    def character_class(self, any_case: bool, depth: int) -> str:
        if depth > MAX_NESTING:
            self.refuse(f"more than {MAX_NESTING} nested classes")
        opener = "[^" if self.take(r"\^") else "["
        members: list[str] = []
        while not (members and self.take(r"\]")):
            if self.take(r"--|~~|\[:|^&&|&&[\]&]"):
                self.refuse("a POSIX class or an operation on sets")
            if members and self.take("&&"):
                members.append("&&")
            elif self.take(r"\["):
                members.append(self.character_class(any_case, depth + 1))
            else:
                members.append(self.named_class(any_case) or self.range(any_case))
        return f"{opener}{''.join(members)}]"

    def range(self, any_case: bool) -> str:
        first = last = self.character()
        if self.take(r"-(?![\]\-])"):
            last = self.character()
        if last < first:
            self.refuse("a range that runs backwards")
        written = _literal(first) if first == last else f"{_literal(first)}-{_literal(last)}"
        return written + (self.other_cases(first, last) if any_case else "")

    def named_class(self, any_case: bool) -> str | None:
        if short := self.take(r"\\([wWsSdD])"):
            return _CLASSES[short[1]]
        found = self.take(r"\\([pP])(?:([A-Z])|\{(?:(?i:sc|script|gc)=)?([A-Za-z_]+)\})")
        if found is None:
            return None
        name = found[2] or found[3]
        if _OTHER_PROPERTIES.fullmatch(name.replace("_", "")):
            self.refuse(f"the property {name}")
        if any_case and not re.fullmatch("P.?|Z.?|Nd|Han", name):
            self.refuse(f"the property {name} under the flag i")
        return f"\\{found[1]}{{{name}}}"

    def character(self) -> str:
        digits = "[0-9A-Fa-f]"
        if code := self.take(
            rf"\\(?:[xuU]\{{({digits}{{1,8}})\}}|x({digits}{{2}})|u({digits}{{4}})|U({digits}{{8}}))"
        ):
            number = int("".join(code.groups("")), 16)
        elif control := self.take(r"\\([afnrtv])"):
            number = ord(_CONTROLS[control[1]])
        elif plain := self.take(r"[^\\]|\\[ -/:;=?@\[-`{-~]"):
            number = ord(plain[0][-1])
        else:
            self.refuse("an escape" if self.at < len(self.pattern) else "a [ that is not closed")
        if number > 0x10FFFF or 0xD800 <= number < 0xE000:
            self.refuse("a number that is no character")
        return chr(number)

    def other_cases(self, first: str, last: str) -> str:
        """What the flag i adds to a range, as members of a class."""
        cased = _cased()[bisect_left(_cased(), first) : bisect_right(_cased(), last)]
        if not cased.isascii():
            self.refuse("a letter outside ASCII under the flag i")
        others = "".join(c.swapcase() + _FOLDED_FROM_AFAR.get(c.lower(), "") for c in cased)
        return "".join(map(_literal, others))


@cache
def _cased() -> str:
    """In order, the characters that have another case, by Python's tables or by the newer ones."""
    found = {c for c in map(chr, range(0x20000)) if c.swapcase() != c}
    for upper, lower in unicode.lowercase().items():
        found.update(chr(upper), lower[0])
    return "".join(sorted(found))


def _changed(flags: frozenset[str], change: re.Match[str]) -> frozenset[str]:
    return flags.union(change[1]).difference(change[2] or "")


def _literal(character: str) -> str:
    if character.isascii() and (character.isalnum() or character in " '\"/_,;:!=<>%@#"):
        return character
    return f"\\x{{{ord(character):X}}}"
