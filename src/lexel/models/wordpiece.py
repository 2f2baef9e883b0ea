"""WordPiece: take the longest token that starts the word, and go on with the rest."""

from dataclasses import dataclass

from lexel.models.model import Model, Span, side_by_side
from lexel.models.spelling import as_bytes


@dataclass(frozen=True)
class WordPiece(Model):
    KIND = "WordPiece"

    prefix: str = "##"  # starts each token that does not start a word
    max_characters: int = 100  # a longer word is unknown

    def tokenize(self, word: str) -> list[int]:
        if len(word) > self.max_characters:
            return [self.unknown()]
        ids: list[int] = []
        while word:
            prefix = self.prefix if ids else ""
            sizes = (n for n in range(len(word), 0, -1) if prefix + word[:n] in self.ids)
            if not (size := next(sizes, 0)):
                return [self.unknown()]
            ids.append(self.ids[prefix + word[:size]])
            word = word[size:]
        return ids

    def spans(self, word: str, ids: list[int]) -> list[Span]:
        if len(ids) == 1:
            return [(0, len(as_bytes(word)))]
        first, *later = (self.tokens[id] or "" for id in ids)
        parts = [first, *(token.removeprefix(self.prefix) for token in later)]
        return side_by_side(len(as_bytes(part)) for part in parts)

    def spell_out(self, word: str) -> list[tuple[int, Span]]:
        tokens = [word[0], *(self.prefix + character for character in word[1:])]
        if all(token in self.ids for token in tokens):
            ids = [self.ids[token] for token in tokens]
        else:
            ids = [] if self.unk_id is None else [self.unk_id]
        return list(zip(ids, self.spans(word, ids), strict=True)) if ids else []

    @property
    def takes_whole_words(self) -> bool:
        return False  # not one of more than `max_characters`

    def check(self) -> None:
        super().check()
        if self.max_characters < 0:
            raise ValueError("the longest word's length is negative")
