"""Unigram: of all the ways to cut a word into tokens, take the one whose scores add up highest."""

import math
from array import array
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

from lexel.models.model import Model, Span, side_by_side
from lexel.models.spelling import as_bytes, byte_token

UNKNOWN_PENALTY = 10.0  # an unknown character scores this much below the worst token
_RESTART = 100_000.0  # past this sum, SentencePiece counts from zero again

_Part = tuple[str, int]  # a stretch of a word, and its token


@dataclass(frozen=True)
class Unigram(Model):
    KIND = "Unigram"

    scores: tuple[float, ...]  # by id
    # The `sentencepiece` library adds in 32 bits, and never finds "<unk>" or "<0x41>" in a text.
    as_sentencepiece: bool = False

    def tokenize(self, word: str) -> list[int]:
        return [id for id, _ in self._with_stand_ins(self._best_path(word))]

    def spans(self, word: str, ids: list[int]) -> list[Span]:
        return [span for _, span in self._with_stand_ins(self._best_path(word))]

    def spell_out(self, word: str) -> list[tuple[int, Span]]:
        parts = ((character, self.matchable.get(character, self.unk_id)) for character in word)
        return self._with_stand_ins([(text, id) for text, id in parts if id is not None])

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def takes_whole_words(self) -> bool:
        return False

    def without(self, ids: set[int]) -> Self:
        fewer = super().without(ids)
        return replace(fewer, scores=self.scores[: len(fewer.tokens)])

    def check(self) -> None:
        super().check()
        if len(self.scores) != len(self.tokens) or not all(map(math.isfinite, self.scores)):
            raise ValueError("a token has no score")

    @cached_property
    def matchable(self) -> dict[str, int]:
        """The tokens that text can be cut into."""
        left_out = self.stand_ins if self.as_sentencepiece else ()
        return {token: id for token, id in self.ids.items() if id not in left_out}

    @cached_property
    def unknown_score(self) -> float:
        return self._rounded(min(self.scores, default=0) - UNKNOWN_PENALTY)

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.matchable), default=1)

    def _rounded(self, score: float) -> float:
        return array("f", [score])[0] if self.as_sentencepiece else score

    def _best_path(self, word: str) -> list[_Part]:
        """Viterbi's algorithm. Of two paths with the same sum, the one found first stays."""
        best: dict[int, tuple[float, int, int]] = {0: (0.0, 0, 0)}  # by end: sum, start, token
        for start in range(len(word)):
            ends = range(start + 1, min(start + self._longest, len(word)) + 1)
            if self.as_sentencepiece and abs(offset := best[start][0]) > _RESTART:
                for end in filter(best.__contains__, (start, *ends)):
                    best[end] = (self._rounded(best[end][0] - offset), *best[end][1:])
            for end in ends:
                if (id := self.matchable.get(word[start:end])) is None and end > start + 1:
                    continue
                score = self.unknown_score if id is None else self.scores[id]
                total = self._rounded(best[start][0] + score)
                if end not in best or total > best[end][0]:
                    best[end] = total, start, self.unknown() if id is None else id
        path, end = [], len(word)
        while end:
            _, start, id = best[end]
            path.append((word[start:end], id))
            end = start
        return path[::-1]

    def _with_stand_ins(self, path: list[_Part]) -> list[tuple[int, Span]]:
        """Unknown neighbours become one token, or bytes that all have the span of the whole."""
        texts: list[str] = []
        for is_unknown, parts in groupby(path, lambda part: part[1] == self.unk_id):
            run = [text for text, _ in parts]
            texts += ["".join(run)] if is_unknown else run
        spans = side_by_side(len(as_bytes(text)) for text in texts)
        return [
            (id, span) for text, span in zip(texts, spans, strict=True) for id in self._of(text)
        ]

    def _of(self, text: str) -> list[int]:
        if text in self.matchable:
            return [self.matchable[text]]
        fallbacks = [byte_token(byte) for byte in as_bytes(text)]
        if self.byte_fallback and all(token in self.ids for token in fallbacks):
            return [self.ids[token] for token in fallbacks]
        return [self.unknown()]
