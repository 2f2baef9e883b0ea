"""What a tokenizer is. Every format is read into a `Definition` and written from one.

`tokenizer.bin` stores these records under their class and field names, so a name never changes
and a new field needs a default.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

MAX_VOCAB_SIZE = 1_000_000
MAX_TOKEN_BYTES = 4096

SPACE_MARK = "\u2581"  # how SentencePiece spells a space

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = {
    byte: 0x100 + n for n, byte in enumerate(b for b in range(0x100) if b not in _PRINTABLE)
}
# A character outside the alphabet becomes one that Latin-1 refuses.
_UNSHIFTED = dict.fromkeys(_SHIFTED, 0xFFFD) | {code: byte for byte, code in _SHIFTED.items()}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_BYTE_PLACEHOLDER = re.compile(r"<byte 0x([0-9A-F]{2})>")
_TAG = re.compile(r"<.+>|\[.+\]", re.DOTALL)


def spell(data: bytes) -> str:
    """Bytes as a byte-level vocabulary writes them: b" the" is "Ġthe"."""
    return data.decode("latin-1").translate(_SHIFTED)


def unspell(token: str) -> bytes | None:
    """The inverse of `spell`, or None if no bytes are written so."""
    try:
        return token.translate(_UNSHIFTED).encode("latin-1")
    except UnicodeEncodeError:
        return None


def byte_token(byte: int) -> str:
    """The token that byte fallback uses for `byte`."""
    return f"<0x{byte:02X}>"


def byte_placeholder(byte: int) -> str:
    """A byte-level token that decodes to `byte` and, for its raw space, is never emitted."""
    return f"<byte 0x{byte:02X}>"


@dataclass(frozen=True)
class Model:
    """The BPE vocabulary, spelled as `tokenizer.json` spells it."""

    tokens: tuple[str | None, ...]  # by id; None where the id is unused or only an added token
    merges: tuple[tuple[int, int], ...]  # pairs of ids, first applied first, none twice
    ignore_merges: bool = False  # a piece that is itself a token is emitted whole
    byte_fallback: bool = False
    unk_id: int | None = None
    fuse_unk: bool = False

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: id for id, token in enumerate(self.tokens) if token is not None}


@dataclass(frozen=True)
class AddedToken:
    """Text that is cut out before splitting and stands for one id."""

    id: int
    content: str
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False

    @property
    def is_marker(self) -> bool:
        return self.special or _TAG.fullmatch(self.content) is not None


@dataclass(frozen=True)
class UnicodeForm:
    form: Literal["NFC", "NFD", "NFKC", "NFKD"]


@dataclass(frozen=True)
class Lowercase:
    pass


@dataclass(frozen=True)
class StripAccents:
    pass


@dataclass(frozen=True)
class Strip:
    left: bool
    right: bool


@dataclass(frozen=True)
class Prepend:
    text: str


@dataclass(frozen=True)
class Replace:
    pattern: str
    content: str
    is_regex: bool = False


Normalizer = UnicodeForm | Lowercase | StripAccents | Strip | Prepend | Replace
Behavior = Literal["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@dataclass(frozen=True)
class Split:
    pattern: str  # in Oniguruma's syntax, as the reference reads it
    behavior: Behavior = "Isolated"
    invert: bool = False
    is_regex: bool = True


@dataclass(frozen=True)
class Digits:
    individual: bool


@dataclass(frozen=True)
class Punctuation:
    behavior: Behavior = "Isolated"


@dataclass(frozen=True)
class ByteLevel:
    add_prefix_space: bool = False
    use_regex: bool = False  # also split by GPT-2's pattern


@dataclass(frozen=True)
class Metaspace:
    replacement: str = SPACE_MARK
    prepend: Literal["always", "first", "never"] = "always"
    split: bool = True


Splitter = Split | Digits | Punctuation | ByteLevel | Metaspace


@dataclass(frozen=True)
class Frame:
    """The ids that `add_special_tokens` puts around a text, and how offsets are trimmed."""

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    # The layout of two texts: (an id, or "A" or "B" for a text; its type id).
    pair: tuple[tuple[int | str, int], ...] = (("A", 0), ("B", 1))
    trim_offsets: bool = False
    trim_keeps_prefix_space: bool = False


@dataclass(frozen=True)
class Decoding:
    """How tokens become text."""

    byte_level: bool = True
    space_mark: str | None = None  # stands for a space
    byte_tokens: bool = False  # "<0x0A>" stands for that byte
    strip_first_space: bool = False  # the text loses one leading space


@dataclass(frozen=True)
class Rules:
    """What happens to text before the model, and to ids after it."""

    added: tuple[AddedToken, ...] = ()  # by rising id
    normalizers: tuple[Normalizer, ...] = ()
    splitters: tuple[Splitter, ...] = ()
    frame: Frame = Frame()
    decoding: Decoding = Decoding()

    @property
    def byte_level(self) -> bool:
        """Whether the model sees spelled bytes rather than characters."""
        return any(isinstance(splitter, ByteLevel) for splitter in self.splitters)


@dataclass(frozen=True)
class Settings:
    """What travels with a tokenizer but decides no id."""

    named_ids: Mapping[str, int] = field(default_factory=dict)  # "bos", "eos", "pad", "unk", ...
    stop_ids: tuple[int, ...] = ()  # the ids besides EOS that end generation
    max_length: int | None = None
    chat_templates: Mapping[str, str] = field(default_factory=dict)  # "default", "tool_use", ...
    domains: tuple[tuple[int, str], ...] = ()  # (first id, domain), by rising id
    config: Mapping[str, Any] = field(default_factory=dict)  # the rest of tokenizer_config.json


@dataclass(frozen=True)
class Definition:
    model: Model
    rules: Rules
    settings: Settings = field(default_factory=Settings)

    @property
    def vocab_size(self) -> int:
        return max([len(self.model.tokens), *(token.id + 1 for token in self.rules.added)])

    @cached_property
    def token_bytes(self) -> tuple[bytes | None, ...]:
        """What each id decodes to; None for an unused id."""
        decoding = self.rules.decoding
        found = [None if t is None else _true_bytes(t, decoding) for t in self.model.tokens]
        found += [None] * (self.vocab_size - len(found))
        prefix = "".join(s.text for s in self.rules.normalizers[::-1] if isinstance(s, Prepend))
        for token in self.rules.added:
            # Under Llama 2's normalizer a new word matches with the space before it.
            is_new_word = token.normalized and not token.special and found[token.id] is None
            text = prefix + token.content if is_new_word else token.content
            found[token.id] = text.encode() if decoding.byte_level else _true_bytes(text, decoding)
        return tuple(found)


def _true_bytes(token: str, decoding: Decoding) -> bytes:
    if decoding.byte_level:
        if (data := unspell(token)) is not None:
            return data
        if match := _BYTE_PLACEHOLDER.fullmatch(token):
            return bytes.fromhex(match[1])
    if decoding.byte_tokens and (match := _BYTE_TOKEN.fullmatch(token)):
        return bytes.fromhex(match[1])
    return (token.replace(decoding.space_mark, " ") if decoding.space_mark else token).encode()
