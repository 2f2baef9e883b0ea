"""Write src/lexel/pipeline/unicode.json by asking `tokenizers` about every code point.

Its parts are built on different Unicode versions, and Python's `unicodedata` on yet another.
"""

import json
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

TARGET = Path(__file__).resolve().parent.parent / "src/lexel/pipeline/unicode.json"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
HANGUL = range(0xAC00, 0xD7A4)
LOWEST_MARK, HIGHEST_MARK = "\u0334", "\u0345"  # combining classes 1 and 240
REGEX_CLASSES = {
    "upper": r"[\p{Lu}\p{Lt}]",
    "lower": r"\p{Ll}",
    "caseless": r"[\p{Lm}\p{Lo}]",
    "mark": r"\p{M}",
    "number": r"\p{N}",
    "whitespace": r"\s",
}


def as_ranges(characters: Iterable[str]) -> list[tuple[int, int]]:
    codes = enumerate(sorted(map(ord, characters)))
    runs = (list(run) for _, run in groupby(codes, lambda entry: entry[1] - entry[0]))
    return [(run[0][1], run[-1][1]) for run in runs]


def matched_by(pattern: str) -> set[str]:
    rest = normalizers.Replace(Regex(pattern), "").normalize_str("".join(CHARACTERS))
    return set(CHARACTERS) - set(rest)


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> list[str]:
    pieces = splitter.pre_tokenize_str("aa".join(CHARACTERS))
    return [piece for piece, _ in pieces if len(piece) == 1]


def word_characters() -> set[str]:
    """The characters that keep a `single_word` token before them from matching."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<m>", single_word=True)])
    found = tokenizer.encode("".join(f"<m>{character} " for character in CHARACTERS))
    return set(CHARACTERS) - {CHARACTERS[start // 5] for start, _ in found.offsets}


def changed_by(change: Callable[[str], str]) -> dict[str, str]:
    inputs = [character for character in CHARACTERS if character != "|"]
    outputs = change("|0|".join(inputs)).split("|0|")
    return {
        old: new
        for old, new in zip(inputs, outputs, strict=True)
        if old != new and ord(old) not in HANGUL
    }


def changed_by_bert(option: str) -> dict[str, str]:
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    return changed_by(normalizers.BertNormalizer(**off | {option: True}).normalize_str)


def scripts() -> list[list[tuple[int, int]]]:
    """The characters of each script, as UnicodeScripts sees it. The rest go with any script."""
    split = pre_tokenizers.UnicodeScripts().pre_tokenize_str
    found: dict[str, list[str]] = {}  # by their first character
    for run, _ in split("".join(filter(split, CHARACTERS))):
        first = next((first for first in found if len(split(first + run[0])) == 1), run[0])
        found.setdefault(first, []).extend(run)
    return list(map(as_ranges, found.values()))


def one_grapheme(before: str, after: str, *, last: str = "\u0301") -> set[str]:
    """Each character that, standing between `before` and `after`, is joined to what follows it.

    Precompiled replaces a short grapheme whole if it starts with a key, and here `after` ends with
    the only key. So `last` is lost just where a grapheme begins at that key.
    """
    key = (before + after)[-1]
    rules = sentencepiece.SentencePieceNormalizer(norm_map=[(key, "XY")])
    charsmap = NormalizerSpec.FromString(rules.serialized_normalizer_spec()).precompiled_charsmap
    inputs = [c for c in CHARACTERS if c not in "\r\n"]
    text = "\n".join(before + c + after + last for c in inputs)
    outputs = normalizers.Precompiled(charsmap).normalize_str(text).split("\n")
    return {c for c, new in zip(inputs, outputs, strict=True) if not new.endswith("XY")}


def grapheme_classes() -> dict[str, set[str]]:
    """The classes of Unicode's rules for graphemes (annex 29), each found by the rule it is in."""
    joiner, consonant, linker, picture = "\u200d", "\u0915", "\u094d", "\xa9"
    everything = set(CHARACTERS)
    prepend = one_grapheme("", "a")
    lead = one_grapheme("", "\u1100") - prepend
    vowel = one_grapheme("", "\u1161") - prepend - lead - set(map(chr, HANGUL))
    linkers = one_grapheme(consonant, consonant) - prepend
    return {
        "control": everything - one_grapheme("", "\u0300"),
        "prepend": prepend,
        "follower": everything - one_grapheme("a", "", last="") - {"\r", "\n", "a"},
        "extend": one_grapheme(picture, joiner + picture) - one_grapheme("", joiner + picture),
        "picture": one_grapheme("", joiner + picture),
        "consonant": one_grapheme("", linker + consonant),
        "linker": linkers,
        "in_conjunct": one_grapheme(consonant + linker, consonant) - prepend,
        "lead": lead,
        "vowel": vowel,
        "tail": one_grapheme("", "\u11a8") - prepend - vowel - set(map(chr, HANGUL)),
    }


def combining_classes(decomposed: dict[str, str]) -> dict[str, int]:
    """A class never changes once given, so only whether the reference knows a mark is asked."""
    nfd = normalizers.NFD().normalize_str
    probes = {c: HIGHEST_MARK + c + LOWEST_MARK for c in CHARACTERS if c not in decomposed}
    return {
        c: unicodedata.combining(c)
        for c, probe in probes.items()
        if unicodedata.combining(c) and nfd(probe) != probe
    }


def compositions(decomposed: dict[str, str]) -> dict[str, str]:
    nfc = normalizers.NFC().normalize_str
    return {
        "".join(chr(int(code, 16)) for code in unicodedata.decomposition(c).split()): c
        for c in decomposed
        if nfc(c) == c
    }


def main() -> None:
    sentencepiece.set_min_log_level(1)
    sets: dict[str, Iterable[str]] = {
        name: matched_by(pattern) for name, pattern in REGEX_CLASSES.items()
    }
    sets["numeric"] = isolated_by(pre_tokenizers.Digits(individual_digits=True))
    sets["punctuation"] = isolated_by(pre_tokenizers.Punctuation())
    sets["word"] = word_characters()
    sets["accent"] = changed_by(normalizers.StripAccents().normalize_str)
    sets["unprintable"] = [c for c, new in changed_by_bert("clean_text").items() if not new]
    sets["ideograph"] = changed_by_bert("handle_chinese_chars")
    sets |= {f"grapheme_{name}": members for name, members in grapheme_classes().items()}
    canonical = changed_by(normalizers.NFD().normalize_str)
    stripped = changed_by_bert("strip_accents").items()
    sets["nonspacing"] = [c for c, new in stripped if not new and c not in canonical]
    compatible = changed_by(normalizers.NFKD().normalize_str)
    tables = {name: as_ranges(characters) for name, characters in sets.items()} | {
        "combining": combining_classes(canonical),
        "canonical": canonical,
        "compatible": {c: new for c, new in compatible.items() if new != canonical.get(c)},
        "composed": compositions(canonical),
        "lowercase": changed_by(normalizers.Lowercase().normalize_str),
        "nmt": changed_by(normalizers.Nmt().normalize_str),
        "scripts": scripts(),
    }
    lines = (f'"{name}":{json.dumps(t, separators=(",", ":"))}' for name, t in tables.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
