"""What a tokenizer is. Every format is read into a `Definition` and written from one.

`tokenizer.bin` stores these records under their class and field names, so a new field needs a
default, and a renamed one keeps its old name in `compiler/serialization.py`.
"""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

from lexel._support.regex import escape
from lexel.decoders import Decoding as Decoding
from lexel.errors import FormatError, InputError
from lexel.models import Model
from lexel.models.model import Span
from lexel.models.spelling import SPACE_MARK, filler

MAX_VOCAB_SIZE = 1_000_000
MAX_TOKEN_BYTES = 4096

_BYTE_LEVEL = Decoding()
_TAG = re.compile(r"<.+>|\[.+\]", re.DOTALL)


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
        """Whether it controls the model, so that plain text must never give it."""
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

    @property
    def regex(self) -> str:
        return self.pattern if self.is_regex else escape(self.pattern)


@dataclass(frozen=True)
class BertNormalizer:
    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool = True
    lowercase: bool = True


@dataclass(frozen=True)
class Nmt:
    pass


@dataclass(frozen=True)
class SpellBytes:
    """The ByteLevel normalizer."""


@dataclass(frozen=True)
class Precompiled:
    """SentencePiece's table of replacements, applied to each grapheme as the reference does."""

    charsmap: str  # in base64


@dataclass(frozen=True)
class SentencePieceNormalizer:
    """All that the `sentencepiece` library does to a text. It takes the table's longest match."""

    charsmap: str = ""  # in base64
    dummy_space: Literal["prefix", "suffix", "none"] = "prefix"
    remove_extra_spaces: bool = False
    protected: tuple[str, ...] = ()  # the user-defined symbols, which the table does not change


Normalizer = (
    UnicodeForm
    | Lowercase
    | StripAccents
    | Strip
    | Prepend
    | Replace
    | BertNormalizer
    | Nmt
    | SpellBytes
    | Precompiled
    | SentencePieceNormalizer
)
Behavior = Literal["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@dataclass(frozen=True)
class Split:
    pattern: str  # in Oniguruma's syntax, as the reference reads it
    behavior: Behavior = "Isolated"
    invert: bool = False
    is_regex: bool = True

    @property
    def regex(self) -> str:
        return self.pattern if self.is_regex else escape(self.pattern)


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


@dataclass(frozen=True)
class BertPreTokenizer:
    pass


@dataclass(frozen=True)
class Whitespace:
    pass


@dataclass(frozen=True)
class WhitespaceSplit:
    pass


@dataclass(frozen=True)
class CharDelimiterSplit:
    delimiter: str


@dataclass(frozen=True)
class FixedLength:
    length: int = 5


@dataclass(frozen=True)
class UnicodeScripts:
    pass


PreTokenizer = (
    Split
    | Digits
    | Punctuation
    | ByteLevel
    | Metaspace
    | BertPreTokenizer
    | Whitespace
    | WhitespaceSplit
    | CharDelimiterSplit
    | FixedLength
    | UnicodeScripts
)


@dataclass(frozen=True)
class PostProcessor:
    """The ids that `add_special_tokens` puts around a text, and how offsets are trimmed."""

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    # The layout of two texts: (an id, or "A" or "B" for a text; its type id).
    pair: tuple[tuple[int | str, int], ...] = (("A", 0), ("B", 1))
    trim_offsets: bool = False
    trim_keeps_prefix_space: bool = False

    @classmethod
    def around(cls, prefix: tuple[int, ...], suffix: tuple[int, ...]) -> "PostProcessor":
        """The one that puts `prefix` and `suffix` around each text of a pair too."""
        texts: list[tuple[int | str, ...]] = [(*prefix, text, *suffix) for text in "AB"]
        pair = tuple((item, type_id) for type_id, items in enumerate(texts) for item in items)
        return cls(prefix, suffix, pair)

    @property
    def ids(self) -> list[int]:
        """Every id that it adds, to one text or to a pair."""
        return [*self.prefix, *self.suffix, *(id for id, _ in self.pair if isinstance(id, int))]


Frame = PostProcessor  # its name in the first release's pickles


@dataclass(frozen=True)
class Rules:
    """What happens to text before the model, and to ids after it."""

    added: tuple[AddedToken, ...] = ()  # by rising id
    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    post_processor: PostProcessor = PostProcessor()
    decoding: Decoding = _BYTE_LEVEL

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release's pickles have other names for two fields."""
        renamed = {"splitters": "pre_tokenizers", "frame": "post_processor"}
        vars(self).update({renamed.get(name, name): value for name, value in state.items()})

    @cached_property
    def added_ids(self) -> frozenset[int]:
        return frozenset(token.id for token in self.added)

    @cached_property
    def special_ids(self) -> frozenset[int]:
        return frozenset(token.id for token in self.added if token.special)

    @property
    def byte_level(self) -> bool:
        """Whether the model sees spelled bytes rather than characters."""
        return any(isinstance(step, ByteLevel) for step in self.pre_tokenizers)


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
    def spellings(self) -> tuple[str | None, ...]:
        """Each id's token as `tokenizer.json` writes it, added ones too; None for an unused id."""
        found = [*self.model.tokens, *[None] * (self.vocab_size - len(self.model.tokens))]
        for token in self.rules.added:
            found[token.id] = token.content
        return tuple(found)

    @cached_property
    def token_bytes(self) -> tuple[bytes | None, ...]:
        """What each id decodes to; None for an unused id."""
        decoding = self.rules.decoding
        found = [None if t is None else decoding.bytes_of(t) for t in self.model.tokens]
        found += [None] * (self.vocab_size - len(found))
        for id, data in enumerate(found if decoding.byte_level else ()):
            if data and data.startswith(b"<unused ") and self.model.tokens[id] == filler(id):
                found[id] = b""
        prefix = "".join(s.text for s in self.rules.normalizers[::-1] if isinstance(s, Prepend))
        for token in self.rules.added:
            # Under Llama 2's normalizer a new word matches with the space before it.
            is_new_word = token.normalized and not token.special and found[token.id] is None
            text = prefix + token.content if is_new_word else token.content
            found[token.id] = text.encode() if decoding.byte_level else decoding.bytes_of(text)
        return tuple(found)

    @cached_property
    def marker_spellings(self) -> dict[int, list[tuple[int, Span]]]:
        """For each marker that is a token of the model too, what plain text gets in its place."""
        markers = {token.id for token in self.rules.added if token.is_marker}
        tokens = self.model.tokens
        texts = {id: tokens[id] for id in markers - self.model.stand_ins if id < len(tokens)}
        spellings = {id: self.model.spell_out(text) for id, text in texts.items() if text}
        return {id: parts for id, parts in spellings.items() if parts}

    def with_special_tokens(self, special_tokens: Mapping[str, int]) -> "Definition":
        """Each token takes a free id, or makes special the one that already has its text."""
        if not isinstance(special_tokens, Mapping) or not all(
            isinstance(text, str) for text in special_tokens
        ):
            raise TypeError("special_tokens must map each token's text to its id")
        added = {token.id: token for token in self.rules.added}
        ids = {token.content: token.id for token in added.values()}
        for text, number in special_tokens.items():
            id = operator.index(number)
            if id < 0 or not text or text.encode(errors="replace").decode() != text:
                raise InputError(f"special_tokens: {text[:60]!r} with the id {id} is not a token")
            check_size(id + 1, len(text.encode()))
            listed = self.model.tokens[id] if id < len(self.model.tokens) else None
            holder = added[id].content if id in added else listed
            if holder not in (None, text):
                raise InputError(f"special_tokens: the id {id} of {text!r} belongs to {holder!r}")
            if ids.get(text, id) != id:
                raise InputError(f"special_tokens: {text!r} already has the id {ids[text]}")
            added[id] = replace(added.get(id, AddedToken(id, text)), special=True)
        rules = replace(self.rules, added=tuple(added[id] for id in sorted(added)))
        return replace(self, rules=rules)


def check_size(count: int = 0, longest_bytes: int = 0) -> None:
    """Hold a vocabulary to the limits on its number of ids and on its longest token."""
    if count > MAX_VOCAB_SIZE:
        raise FormatError(f"{count:,} ids, past the limit of {MAX_VOCAB_SIZE:,}")
    if longest_bytes > MAX_TOKEN_BYTES:
        raise FormatError(
            f"a token has {longest_bytes:,} bytes, past the limit of {MAX_TOKEN_BYTES:,}"
        )
