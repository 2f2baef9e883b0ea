"""How tokens become text. A token is a str here, in which a surrogate stands for a stray byte."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from lexel._support.regex import Budget, escape, matches
from lexel.models.spelling import BYTE_PLACEHOLDER, BYTE_TOKEN, as_bytes, unspell

# What the reference's `cleanup` does inside each token, in its order.
_CLEAN_UPS = {f" {sign}": sign for sign in ".?!,"} | {" ' ": "'", " n't": "n't", " 'm": "'m"}
_CLEAN_UPS |= {" do not": " don't", " 's": "'s", " 've": "'ve", " 're": "'re"}


@dataclass(frozen=True)
class WordPieceDecoder:
    """Puts a space before each token but the first, unless it goes on with a word."""

    prefix: str | None = "##"  # with None, no token does
    cleanup: bool = True

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        if not is_first:
            goes_on = self.prefix is not None and token.startswith(self.prefix)
            token = token.removeprefix(self.prefix or "") if goes_on else " " + token
        return _cleaned(token) if self.cleanup else token


@dataclass(frozen=True)
class SuffixDecoder:
    suffix: str = "</w>"

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        return token.replace(self.suffix, "" if is_last else " ")


@dataclass(frozen=True)
class CtcDecoder:
    """For speech models. A token that is repeated counts once."""

    pad_token: str = "<pad>"
    word_delimiter_token: str = "|"
    cleanup: bool = True

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        token = token.replace(self.pad_token, "")
        return _cleaned(token).replace(self.word_delimiter_token, " ") if self.cleanup else token


@dataclass(frozen=True)
class MetaspaceDecoder:
    replacement: str
    strips_first: bool

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        if is_first and self.strips_first:
            token = token.removeprefix(self.replacement)
        return token.replace(self.replacement, " ")


@dataclass(frozen=True)
class ReplaceDecoder:
    pattern: str
    content: str
    is_regex: bool = False

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        regex = self.pattern if self.is_regex else escape(self.pattern)
        kept, done = [], 0
        for start, end in matches(regex, token, Budget(len(token))) if token else ():
            kept.append(token[done:start])
            done = end
        return self.content.join([*kept, token[done:]])


@dataclass(frozen=True)
class StripDecoder:
    content: str
    start: int  # how many to take off each end, at most
    stop: int

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        leading = min(self.start, len(token) - len(token.lstrip(self.content)))
        trailing = min(self.stop, len(token) - len(token.rstrip(self.content)))
        return token[leading : len(token) - trailing]


@dataclass(frozen=True)
class ByteFallback:
    """Turns tokens such as "<0x0A>" into bytes, and joins each run of them."""

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        match = BYTE_TOKEN.fullmatch(token)
        return _as_text(bytes.fromhex(match[1])) if match else token


@dataclass(frozen=True)
class Fuse:
    """Joins all the tokens, so that later steps see one."""

    unspells: bool = False  # the ByteLevel decoder, which first turns each into its bytes

    def rewrite(self, token: str, is_first: bool, is_last: bool) -> str:
        data = unspell(token) if self.unspells else None
        return token if data is None else _as_text(data)


Decoder = (
    WordPieceDecoder
    | SuffixDecoder
    | CtcDecoder
    | MetaspaceDecoder
    | ReplaceDecoder
    | StripDecoder
    | ByteFallback
    | Fuse
)


@dataclass(frozen=True)
class Decoding:
    """The usual decoders, which the kernel runs alone, are flags. Any others are `steps`."""

    byte_level: bool = True
    space_mark: str | None = None  # stands for a space
    byte_tokens: bool = False  # "<0x0A>" stands for that byte
    strip_first_space: bool = False  # the text loses one leading space
    steps: tuple[Decoder, ...] = ()

    def bytes_of(self, token: str) -> bytes:
        """What `token` gives in the middle of a text."""
        for step in self.steps:
            token = step.rewrite(token, False, False)
            if isinstance(step, Fuse):
                break
        if self.byte_level:
            if (data := unspell(token)) is not None:
                return data
            if match := BYTE_PLACEHOLDER.fullmatch(token):
                return bytes.fromhex(match[1])
        if self.byte_tokens and (match := BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(match[1])
        return as_bytes(token.replace(self.space_mark, " ") if self.space_mark else token)


def run_steps(steps: Sequence[Decoder], tokens: list[str]) -> bytes:
    for step in steps:
        if isinstance(step, CtcDecoder):
            tokens = [token for token, _ in groupby(tokens)]
        new = [step.rewrite(token, n == 0, n + 1 == len(tokens)) for n, token in enumerate(tokens)]
        match step:
            case CtcDecoder():
                new = list(filter(None, new))
            case Fuse():
                new = [_joined(new)]
            case ByteFallback():
                runs = groupby(zip(tokens, new, strict=True), lambda pair: pair[0] != pair[1])
                parts = ((is_bytes, [text for _, text in run]) for is_bytes, run in runs)
                new = [t for is_bytes, run in parts for t in ([_joined(run)] if is_bytes else run)]
        tokens = new
    return as_bytes("".join(tokens))


def _cleaned(token: str) -> str:
    for old, new in _CLEAN_UPS.items():
        token = token.replace(old, new)
    return token


def _joined(tokens: list[str]) -> str:
    return _as_text(as_bytes("".join(tokens)))


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
