"""Byte-pair encoding: a word starts as its characters, and adjacent pairs merge by rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from lexel.errors import UnsupportedError
from lexel.models.model import Model, Span, side_by_side
from lexel.models.spelling import as_bytes, byte_token


@dataclass(frozen=True)
class Bpe(Model):
    KIND = "BPE"

    merges: tuple[tuple[int, int], ...]  # pairs of ids, first applied first, none twice
    ignore_merges: bool = False  # a word that is itself a token is emitted whole
    fuse_unk: bool = False  # a run of unknown characters gives one unknown token
    prefix: str = ""  # starts each token that does not start a word, such as "##"
    suffix: str = ""  # ends each token that ends a word, such as "</w>"

    def tokenize(self, word: str) -> list[int]:
        """Join the lowest-ranked adjacent pair, leftmost first, until none is left."""
        if self.ignore_merges and word in self.ids:
            return [self.ids[word]]
        ids, no_merge = [id for id, _ in self._symbols(word)], len(self.merges)
        ranks = [self._ranks.get(pair, no_merge) for pair in pairwise(ids)]
        while (best := min(ranks, default=no_merge)) < no_merge:
            at = ranks.index(best)
            ids[at : at + 2] = [self.joined(*self.merges[best])]
            before = max(at - 1, 0)
            neighbours = pairwise(ids[before : at + 2])
            ranks[before : at + 2] = [self._ranks.get(pair, no_merge) for pair in neighbours]
        return ids

    def spans(self, word: str, ids: list[int]) -> list[Span]:
        """The reference only adds up widths, so a character that it drops shifts those after."""
        if self.ignore_merges and ids == [self.ids.get(word)]:
            return [(0, len(as_bytes(word)))]
        symbols, widths = self._symbols(word), []
        for id in ids:
            width, unspelled = 0, len(self.tokens[id] or "")
            for symbol, size in symbols:
                unspelled -= len(self.tokens[symbol] or "") - (len(self.prefix) if width else 0)
                width += size
                if unspelled <= 0:
                    break
            widths.append(width)
        return side_by_side(widths)

    def spell_out(self, word: str) -> list[tuple[int, Span]]:
        ids = [id for id, _ in self._symbols(word)]
        return list(zip(ids, side_by_side(size for _, size in self._symbols(word)), strict=True))

    def building_blocks(self) -> set[int]:
        if self.prefix or self.suffix:  # a token of several letters can be one character
            return super().building_blocks()
        return {*chain.from_iterable(self.merges), *(self.joined(*pair) for pair in self.merges)}

    @property
    def takes_whole_words(self) -> bool:
        return self.ignore_merges

    def check(self) -> None:
        super().check()
        ids = list(chain.from_iterable(self.merges))
        if ids and not 0 <= min(ids) <= max(ids) < len(self.tokens):
            raise ValueError("a merge names an unknown id")

    def facts(self) -> dict[str, object]:
        return {"merges": len(self.merges)}

    def joined(self, left: int, right: int) -> int:
        """The id that a merge makes."""
        return self.ids[join(self.tokens[left] or "", self.tokens[right] or "", self.prefix)]

    @cached_property
    def _ranks(self) -> dict[tuple[int, int], int]:
        return {pair: rank for rank, pair in enumerate(self.merges)}

    def _symbols(self, word: str) -> Iterator[tuple[int, int]]:
        """The ids that a word starts as, each with the number of its UTF-8 bytes that it covers."""
        unknown: tuple[int, int] | None = None  # held back, since the next one may fuse with it
        for at, character in enumerate(word, 1):
            data = as_bytes(character)
            symbol = self.prefix * (at > 1) + character + self.suffix * (at == len(word))
            if symbol in self.ids:
                if unknown:
                    yield unknown
                yield self.ids[symbol], len(data)
                unknown = None
            elif self.byte_fallback and all(byte_token(byte) in self.ids for byte in data):
                # As in the reference, these overtake an unknown token that is held back.
                yield from ((self.ids[byte_token(byte)], 1) for byte in data)
            elif self.unk_id is not None:
                if unknown and not self.fuse_unk:
                    yield unknown
                unknown = self.unk_id, len(data) + (unknown[1] if unknown and self.fuse_unk else 0)
        if unknown:
            yield unknown


def join(left: str, right: str, prefix: str) -> str:
    """The token that two make. The reference cuts off the prefix's length without looking."""
    if prefix:
        right = right.encode()[len(prefix.encode()) :].decode(errors="replace")
    return left + right


def require_bpe(model: Model, job: str) -> Bpe:
    """`model`, for a job that only BPE has."""
    if not isinstance(model, Bpe):
        raise UnsupportedError(f"{job} needs a BPE vocabulary, and this one is {model.KIND}")
    if model.prefix or model.suffix:
        raise UnsupportedError(f"{job} needs a BPE vocabulary without a word prefix or suffix")
    return model
