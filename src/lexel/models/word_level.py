"""WordLevel: a word is one token, or else the unknown one."""

from dataclasses import dataclass

from lexel.models.model import Model, Span
from lexel.models.spelling import as_bytes


@dataclass(frozen=True)
class WordLevel(Model):
    KIND = "WordLevel"

    def tokenize(self, word: str) -> list[int]:
        return [self.ids[word] if word in self.ids else self.unknown()]

    def spans(self, word: str, ids: list[int]) -> list[Span]:
        return [(0, len(as_bytes(word)))]

    def spell_out(self, word: str) -> list[tuple[int, Span]]:
        return [] if self.unk_id is None else [(self.unk_id, (0, len(as_bytes(word))))]

    def building_blocks(self) -> set[int]:
        return set()

    @property
    def takes_whole_words(self) -> bool:
        return True
