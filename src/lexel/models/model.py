"""What the rest of Lexel may ask of a model, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import ClassVar, Self

from lexel.errors import InputError
from lexel.models.spelling import byte_token, spell

Span = tuple[int, int]


@dataclass(frozen=True)
class Model(ABC):
    """Tokens and words are spelled as in `tokenizer.json`: " the" may be "Ġthe" or "▁the"."""

    KIND: ClassVar[str]  # as `tokenizer.json` names it

    tokens: tuple[str | None, ...]  # by id; None where the id is unused or only an added token
    _: KW_ONLY
    unk_id: int | None = None
    byte_fallback: bool = False  # an unknown character becomes tokens such as "<0xE2>"

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: id for id, token in enumerate(self.tokens) if token is not None}

    @property
    def size(self) -> int:
        """How many tokens the reference counts. It numbers added tokens from there."""
        return len(self.ids)

    @property
    def stand_ins(self) -> set[int]:
        """The ids of the unknown token and the byte tokens, which stand for other text."""
        ids = {self.unk_id, *(self.ids.get(byte_token(byte)) for byte in range(256))}
        return {id for id in ids if id is not None}

    def missing_bytes(self, byte_level: bool) -> int:
        """How many of the 256 bytes have no token."""
        if byte_level:
            return sum(character not in self.ids for character in spell(bytes(range(256))))
        # Gemma has a token for the tab in place of its fallback.
        alone = {byte for byte in range(128) if chr(byte) in self.ids}
        fallbacks = {b for b in range(256) if self.byte_fallback and byte_token(b) in self.ids}
        return 256 - len(alone | fallbacks)

    def without(self, ids: set[int]) -> Self:
        """The model with `ids` unused, and with no unused id at its end."""
        tokens = [None if id in ids else token for id, token in enumerate(self.tokens)]
        while tokens and tokens[-1] is None:
            tokens.pop()
        return replace(self, tokens=tuple(tokens))

    @abstractmethod
    def tokenize(self, word: str) -> list[int]:
        """The ids of one word, found naively. This is the specification of the kernel's model."""

    @abstractmethod
    def spans(self, word: str, ids: list[int]) -> list[Span]:
        """The bytes of `word` that each of its `ids` covers, as the reference counts them."""

    @abstractmethod
    def spell_out(self, word: str) -> list[tuple[int, Span]]:
        """The ids of `word` a character at a time, and the bytes that each covers."""

    def building_blocks(self) -> set[int]:
        """The ids that the algorithm can use or make inside a longer word."""
        return set(self.ids.values())

    @property
    @abstractmethod
    def takes_whole_words(self) -> bool:
        """Whether a word that is itself a token always becomes that token."""

    def check(self) -> None:
        """Raise ValueError if the fields, as read from a file, contradict each other."""
        if self.unk_id is not None and not 0 <= self.unk_id < len(self.tokens):
            raise ValueError("the unknown token's id is outside the vocabulary")

    def unknown(self) -> int:
        """The unknown token, for a model that cannot do without it on this text."""
        if self.unk_id is None:
            raise InputError("the text needs the unknown token, and the vocabulary has none")
        return self.unk_id

    def facts(self) -> dict[str, object]:
        """What `lexel inspect` shows for this kind of model alone."""
        return {}


def side_by_side(widths: Iterable[int]) -> list[Span]:
    return list(pairwise(accumulate(widths, initial=0)))
