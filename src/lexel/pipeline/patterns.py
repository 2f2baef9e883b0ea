"""The published split patterns, and Lexel's own, in Oniguruma's syntax."""

import re
from collections.abc import Iterable
from typing import Any

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WHITESPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _llama_style(numbers: str, whitespace: str = _WHITESPACE) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{numbers}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{whitespace}"


def cased_words(upper: str = _UPPER, lower: str = _LOWER, suffix: str = f"{_CONTRACTION}?") -> str:
    return f"{_LEAD}{upper}*{lower}+{suffix}|{_LEAD}{upper}+{lower}*{suffix}"


def _cased_style(words: str, numbers: str) -> str:
    return rf"{words}|{numbers}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_WHITESPACE}"


GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = _llama_style(r"\p{N}{1,3}")
# tiktoken's cl100k_base differs from Llama 3 in keeping whitespace whole at the end of the text.
CL100K = _llama_style(r"\p{N}{1,3}", rf"\s+\z|{_WHITESPACE}")
QWEN2 = _llama_style(r"\p{N}")
QWEN35 = (
    rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*"
    rf"|{_WHITESPACE}"
)
O200K = _cased_style(cased_words(), r"\p{N}{1,3}")
TEKKEN = _cased_style(cased_words(suffix=""), r"\p{N}")
# Kimi's has no scanner. It keeps Han characters apart from other letters.
_NOT_HAN = [rf"{letters[:-1]}&&[^\p{{Han}}]]" for letters in (_UPPER, _LOWER)]
KIMI = (
    rf"[\p{{Han}}]+|{cased_words(*_NOT_HAN)}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*"
    rf"|{_WHITESPACE}"
)
# Lexel's own: each run of ASCII digits splits into integers below 10,000 in their usual spelling.
INTEGERS = _llama_style(r"[1-9][0-9]{0,3}|\p{N}")

# A phrase is one token that spans several pieces, such as " of the".
MAX_PHRASE_PIECES = 5

# INTEGERS, for ASCII without digits.
_PHRASE_PIECE = re.compile(
    rf"(?P<contraction>{_CONTRACTION})|(?P<word>[^\r\nA-Za-z]?[A-Za-z]+)"
    rf"|(?P<punctuation> ?[^\sA-Za-z]+[\r\n]*)|{_WHITESPACE}",
    re.ASCII,
)
_PHRASE_TEXT = re.compile(r"[\t\n\r -/:-~]+")


def phrase_pieces(text: str) -> list[str]:
    return [match[0] for match in _PHRASE_PIECE.finditer(text)]


def is_phrase(text: str) -> bool:
    """Whether `text` is a run of pieces that `with_phrases` can match."""
    return _end_of_phrase(text) is not None


def with_phrases(phrases: Iterable[str]) -> str:
    """A pattern for the longest phrase that ends where a piece of `INTEGERS` does, else a piece."""
    trie: dict[str, Any] = {}
    for phrase in phrases:
        if (end := _end_of_phrase(phrase)) is None:
            raise ValueError(f"{phrase!r} is not a phrase")
        node = trie
        for character in phrase:
            node = node.setdefault(character, {})
        node[""] = end
    return f"{_alternation(trie)}|{INTEGERS}" if trie else INTEGERS


def _end_of_phrase(text: str) -> str | None:
    """A look-ahead that holds just where the phrase's last piece would end by itself."""
    pieces = list(_PHRASE_PIECE.finditer(text)) if _PHRASE_TEXT.fullmatch(text) else []
    if not 2 <= len(pieces) <= MAX_PHRASE_PIECES:
        return None
    last = pieces[-1]
    match last.lastgroup:
        case "contraction":
            return ""
        case "word":
            return r"(?!\p{L})"
        case "punctuation" if text[-1] in "\r\n":
            return r"(?![\r\n])"
        case "punctuation" if len(last[0]) == 1:  # alone, it would lead a following word
            return r"(?![^\s\p{N}]|[\r\n])"
        case "punctuation":
            return r"(?![^\s\p{L}\p{N}]|[\r\n])"
    if text[-1] in "\r\n":
        return None
    # An indent leaves its last blank to what follows. One blank is a piece if it leads nothing.
    alone = {" ": r"\p{N}|", "\t": r"[^\s\p{L}]|"}.get(last[0], "")
    return rf"(?={alone}\z|[^\S\r\n]\S)"


def _alternation(node: dict[str, Any]) -> str:
    # In reverse order a phrase's own end, the empty key, comes after all that extend it.
    branches = [
        _literal(key) + _alternation(node[key]) if key else node[key]
        for key in sorted(node, reverse=True)
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _literal(character: str) -> str:
    return character if character.isalpha() or character == " " else rf"\x{ord(character):02x}"
