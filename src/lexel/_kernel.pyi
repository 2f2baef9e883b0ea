"""The loops over bytes, in C++ (native/python/module.cpp)."""

from typing import Literal, overload

from _typeshed import ReadableBuffer

LAYOUT: int
"""The version of the derived tables."""
NO_LIMIT: int
"""For `max_tokens`."""
INSTRUCTION_SETS: tuple[str, ...]
"""Those that this processor has, fastest first."""

def checksum(data: ReadableBuffer, /) -> int: ...
def pair_table(triples: ReadableBuffer, /) -> bytes:
    """A table from (left, right) to value, given as three uint32 each."""

def phrase_opening(first_id: int, second_id: int, /) -> int:
    """The bit that admits a phrase's first two pieces."""

def trie(words: list[bytes], /) -> bytes:
    """A trie from each word that is not empty to its index."""

def word_tables(words: list[bytes], /) -> dict[str, bytes]:
    """The table of the pieces that are one token, from each id's text."""

def bpe_tables(
    words: list[bytes],
    places: ReadableBuffer,
    merges: ReadableBuffer,
    stand_ins: ReadableBuffer,
    by_character: bool,
    ignore_merges: bool,
    affixes: int,
    /,
) -> dict[str, bytes]:
    """The tables of words and merges; native/models/bpe/compile.hpp describes the arguments."""

def unigram_word_tables(
    words: list[bytes], tables: ReadableBuffer, by_character: bool, /
) -> dict[str, bytes]:
    """`word_tables` of the words that a Unigram model with these `tables` leaves whole."""

class Memory:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Kernel:
    def __init__(
        self, tables: dict[str, memoryview], instruction_set: str, cache_bytes: int, /
    ) -> None: ...
    @property
    def vocab_size(self) -> int: ...
    @property
    def is_native(self) -> bool:
        """Whether `encode` and `encode_batch` can split this vocabulary's text."""

    @property
    def instruction_set(self) -> str: ...
    @property
    def has_scanner(self) -> bool:
        """Whether `piece_ends` can be used."""

    @property
    def has_decoder_steps(self) -> bool:
        """Whether `decode` is right only for the middle of a text, if at all."""

    def reset_cache(self, n_bytes: int, /) -> None: ...
    def encode(
        self,
        text: str | bytes,
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        at_start: bool,
        /,
    ) -> list[int]:
        """`threads` of 0 means every core."""

    def encode_batch(
        self,
        texts: tuple[str | bytes, ...],
        columns: list[tuple[ReadableBuffer, ReadableBuffer, bool]],
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        id_bytes: int,
        /,
    ) -> tuple[Memory, Memory]:
        """The ids and int64 row offsets of `texts` and then of Arrow `columns`.

        A column is its offsets, its data, and whether the offsets have 64 bits. With `id_bytes`
        of 0 the ids are only counted.
        """

    def encode_pieces(self, pieces: list[int | bytes], plain: bool, /) -> list[int]:
        """The ids of text that is already split. An int stands for itself."""

    def piece_ends(self, text: str | bytes, /) -> bytes:
        """Where each piece ends in the text's UTF-8, as uint32. Added tokens are not looked for."""

    def next_cut(self, text: str | bytes, start: int, /) -> int:
        """The first place from `start` on where the ids are those of the two parts, or the end."""

    def encode_with_offsets(
        self,
        text: str | bytes,
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        with_words: bool,
        /,
    ) -> tuple[list[int], list[tuple[int, int]], list[int]]:
        """The ids, their spans and, `with_words`, the number of each one's piece."""

    @overload
    def decode(
        self, ids: object, skip_special: bool, at_start: bool, as_text: Literal[True], /
    ) -> str:
        """From a list, a tuple or a contiguous array of 64-bit integers."""

    @overload
    def decode(
        self, ids: object, skip_special: bool, at_start: bool, as_text: Literal[False], /
    ) -> bytes: ...
    def spelling(self, id: int, /) -> bytes | None: ...
